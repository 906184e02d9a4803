#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

#define LOAD_CALL_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define VERDICT(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define ON_CALL(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), VERDICT(action)

// Through the system call, as libseccomp does it, and for every thread.
static inline void confine(struct sock_filter* rules, unsigned short count) {
  const struct sock_fprog filter = {count, rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

// A service manager's filter kills on calls that services seldom need.
static inline void confine_as_service(void) {
  struct sock_filter rules[] = {LOAD_CALL_NUMBER,
                                ON_CALL(mincore, KILL_PROCESS),
                                ON_CALL(perf_event_open, KILL_PROCESS),
                                ON_CALL(process_vm_readv, KILL_PROCESS),
                                ON_CALL(ptrace, KILL_PROCESS),
                                VERDICT(ALLOW)};
  confine(rules, COUNT_OF(rules));
}
