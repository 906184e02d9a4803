// kind: is ended by SIGKILL straight after its peak, as under the OOM killer
// build:
// exit: 137
// min-bytes: 2000000
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static char* rows[200];

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  for (int i = 0; i < 200; i++) {
    if (!(rows[i] = malloc(10000))) return 1;
    memset(rows[i], i, 10000);
  }
  puts("200 rows loaded");
  fflush(stdout);
  return kill(getpid(), SIGKILL);
}
