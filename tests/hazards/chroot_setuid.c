// kind: changes directory, enters an empty chroot and drops privileges
// build: -pthread
// exit: 0
// min-bytes: 3000000

// Without root only the directory change happens; the output is the same either way.
// The directory is unlinked before use, so nothing is left behind.
#define _GNU_SOURCE
#include "tests/programs/common.h"

static void* work(void* arg) {
  for (int i = 0; i < 10000; i++) free(malloc(100));
  return arg;
}

int main(void) {
  char dir[] = "/tmp/empty-root-XXXXXX";
  work(NULL);
  if (!mkdtemp(dir) || chdir(dir) || rmdir(dir)) return 1;
  if (geteuid() == 0) {
    if (chroot(".")) perror("chroot");
    if (setgid(65534) || setuid(65534)) perror("setuid");
  }
  join(start_thread(work, NULL));
  work(NULL);
  puts("served from an empty directory");
  return 0;
}
