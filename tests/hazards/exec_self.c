// kind: launcher that allocates and then replaces itself with exec
// build:
// exit: 5
// min-bytes: 3000000

// One process, two images: 2000000 bytes before the exec and 1000000 after it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "--second") == 0) {
    for (int i = 0; i < 1000; i++) free(malloc(1000));
    puts("second image");
    return 5;
  }
  for (int i = 0; i < 2000; i++) free(malloc(1000));
  puts("first image");
  fflush(stdout);
  execl("/proc/self/exe", argv[0], "--second", (char*)NULL);
  return 1;
}
