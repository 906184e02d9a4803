// kind: confines itself with a seccomp allow-list that kills on any other system call
// build:
// exit: 0
// min-bytes: 3000000
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define PERMIT(name) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

int main(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      PERMIT(read),
      PERMIT(write),
      PERMIT(close),
      PERMIT(brk),
      PERMIT(mmap),
      PERMIT(munmap),
      PERMIT(mremap),
      PERMIT(mprotect),
      PERMIT(madvise),
      PERMIT(futex),
      PERMIT(clock_gettime),
      PERMIT(rt_sigreturn),
      PERMIT(exit),
      PERMIT(exit_group),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  struct sock_fprog prog = {sizeof rules / sizeof rules[0], rules};
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  for (int i = 0; i < 1000; i++) free(malloc(1000));
  puts("confining");
  fflush(stdout);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return 1;
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &prog)) return 1;
  for (int i = 0; i < 20000; i++) free(malloc(100));
  puts("parsed while confined");
  return 0;
}
