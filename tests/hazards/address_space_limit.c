// kind: runs under ulimit -v, uses all that it allows, and recovers
// build: -pthread
// exit: 0
// min-bytes: 30000000
#define _GNU_SOURCE
#include <sys/resource.h>

#include "tests/programs/common.h"

enum { kLimitBytes = 64 << 20 };

int main(int argc, char** argv) {
  if (argc == 1) {
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){kLimitBytes, kLimitBytes}) == 0);
    execl(argv[0], argv[0], "limited", NULL);
  }
  void** list = NULL;
  long held_bytes = 0;
  for (void** block; (block = malloc(1000)); list = block, held_bytes += 1000) *block = list;
  run_in_child(churn_a_megabyte);
  for (void** next; list; list = next) {
    next = *list;
    free(list);
  }
  churn(1000);
  say("got three quarters of the limit: %d\n", held_bytes > kLimitBytes / 4 * 3);
  return 0;
}
