// kind: launcher that allocates and then replaces itself with exec
// exit: 5
// min-bytes: 3000000

// One process, two images: 2000000 bytes before the exec and 1000000 after it.
#include "tests/programs/common.h"

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "--second") == 0) {
    churn(1000);
    puts("second image");
    return 5;
  }
  churn(2000);
  puts("first image");
  fflush(stdout);
  execl("/proc/self/exe", argv[0], "--second", (char*)NULL);
  return 1;
}
