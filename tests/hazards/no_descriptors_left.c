// kind: starts threads and children when it may open no more files
// build: -pthread
// exit: 0
// min-bytes: 20000000
#define _GNU_SOURCE
#include <sys/resource.h>

#include "tests/programs/common.h"

int main(void) {
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
  for (int i = 0; i < 20; i++) join(start_thread(churn_a_megabyte, NULL));
  run_in_child(churn_a_megabyte);
  say("done\n");
  return 0;
}
