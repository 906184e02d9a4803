// kind: starts threads, children and a new image under ulimit -f 0
// build: -pthread
// exit: 0
// min-bytes: 20000000
#define _GNU_SOURCE
#include <signal.h>
#include <sys/resource.h>

#include "tests/programs/common.h"

int main(int argc, char** argv) {
  struct rlimit limit;
  sigset_t pending;
  REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max}) == 0);
  for (int i = 0; i < 20; i++) join(start_thread(churn_a_megabyte, NULL));
  for (int i = 0; i < 20; i++) run_in_child(churn_a_megabyte);
  if (argc == 1) execl(argv[0], argv[0], "again", NULL);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0);
  sigpending(&pending);
  say("SIGXFSZ pending: %d\n", sigismember(&pending, SIGXFSZ));
  return 0;
}
