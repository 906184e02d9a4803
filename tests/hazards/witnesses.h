// Ways for a program to see what a hook did, which a loaded machine cannot change.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>

#include "tests/hazards/seccomp_rules.h"

// From now on, the process dies of SIGSYS if this thread sleeps, yields or waits as a lock does.
// The filter goes through libc's own entry, so the shim does not learn to avoid these calls.
static inline void forbid_waiting(void) {
  struct sock_filter rules[] = {
      LOAD_CALL_NUMBER,
      ON_CALL(nanosleep, KILL_PROCESS),
      ON_CALL(clock_nanosleep, KILL_PROCESS),
      ON_CALL(sched_yield, KILL_PROCESS),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, FUTEX_WAIT_PRIVATE, 0, 1),
      VERDICT(KILL_PROCESS),
      VERDICT(ALLOW),
  };
  const struct sock_fprog filter = {COUNT_OF(rules), rules};
  int (*const own_prctl)(int, ...) = dlsym(dlopen("libc.so.6", RTLD_NOW), "prctl");
  REQUIRE(own_prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0);
  REQUIRE(own_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

// How many reads the first thread to ask has made, apart from those that this takes.
static inline long read_count(void) {
  static int fd = -1;
  static long own_count;
  char text[512] = "";
  if (fd < 0) fd = open("/proc/thread-self/io", O_RDONLY);
  REQUIRE(pread(fd, text, sizeof text - 1, 0) > 0);
  return atol(strstr(text, "syscr:") + strlen("syscr:")) - own_count++;
}
