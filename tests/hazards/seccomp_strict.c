// kind: enters strict seccomp, which also takes away the time-stamp counter
// exit: 0
// min-bytes: 100000000
#define _GNU_SOURCE
#include "tests/hazards/seccomp_rules.h"

int main(void) {
  churn(1);
  // A container's own filter rules strict mode out.
  say("strict: %d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  churn(100000);
  return (int)syscall(SYS_exit, 0);
}
