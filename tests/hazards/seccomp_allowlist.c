// kind: confines itself through prctl, with a seccomp allow-list that kills on any other system call
// exit: 0
// min-bytes: 3000000
#include <sys/resource.h>

#include "tests/hazards/seccomp_rules.h"

int main(void) {
  struct sock_filter rules[] = {
      LOAD_CALL_NUMBER,
      ON_CALL(read, ALLOW),
      ON_CALL(write, ALLOW),
      ON_CALL(close, ALLOW),
      ON_CALL(brk, ALLOW),
      ON_CALL(mmap, ALLOW),
      ON_CALL(munmap, ALLOW),
      ON_CALL(mremap, ALLOW),
      ON_CALL(mprotect, ALLOW),
      ON_CALL(madvise, ALLOW),
      ON_CALL(futex, ALLOW),
      ON_CALL(clock_gettime, ALLOW),
      ON_CALL(rt_sigreturn, ALLOW),
      ON_CALL(exit, ALLOW),
      ON_CALL(exit_group, ALLOW),
      VERDICT(KILL_PROCESS),
  };
  struct sock_fprog prog = {COUNT_OF(rules), rules};
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  churn(1000);
  puts("confining");
  fflush(stdout);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 1;
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &prog)) return 1;
  for (int i = 0; i < 20000; i++) free(malloc(100));
  puts("parsed while confined");
  return 0;
}
