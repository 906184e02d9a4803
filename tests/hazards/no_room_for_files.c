// kind: runs with no room to grow any file, as on a full disk or an exhausted quota
// exit: 0
// min-bytes: 5000000

// With a file size limit of zero, any write to a regular file raises SIGXFSZ. The soft limit is
// lifted again before printing, because standard output may itself be a file.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

int main(void) {
  struct rlimit before;
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  if (getrlimit(RLIMIT_FSIZE, &before)) return 1;
  if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max})) return 1;
  for (int i = 0; i < 100000; i++) free(malloc(50));
  if (setrlimit(RLIMIT_FSIZE, &before)) return 1;
  puts("computed without writing a file");
  return 0;
}
