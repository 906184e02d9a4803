// kind: locks all its memory, present and future, as real-time programs do
// build: -pthread
// exit: 0
// min-bytes: 2000000
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/resource.h>

#include "tests/programs/common.h"

int main(void) {
  churn(1000);
  // An ordinary user's limit is 8 MiB, which the program alone fits in.
  say("locked: %d\n", mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  churn(1000);
  for (int i = 0; i < 4; i++) REQUIRE(malloc(200000));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  say("under 100 MB resident: %d\n", usage.ru_maxrss < 100000);
  return 0;
}
