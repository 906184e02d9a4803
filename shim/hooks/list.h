// Every libc function that the shim stands in front of. Allocators' own names are in extended_calls.h.
#pragma once

// clang-format off
#define LIBSTAT_MALLOC_FAMILY(X) \
  X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) \
  X(reallocarray)

// The thread may sleep in these.
#define LIBSTAT_IDLING_CALLS(X) \
  X(nanosleep) X(clock_nanosleep) X(usleep) X(sleep) X(pause) X(sigsuspend) X(sigwait) X(poll) X(ppoll) X(select) \
  X(pselect) X(epoll_wait) X(epoll_pwait) X(__poll_chk) X(__ppoll_chk) X(sigwaitinfo) X(sigtimedwait)

#define LIBSTAT_JUMP_CALLS(X) X(longjmp) X(_longjmp) X(siglongjmp) X(__longjmp_chk)

// These end in libc's own abort, which no hook sees.
#define LIBSTAT_FATAL_CALLS(X) X(abort) X(__assert_fail) X(__assert_perror_fail)

// Other forms of `signal`.
#define LIBSTAT_HANDLER_CALLS(X) X(__sysv_signal) X(sysv_signal) X(bsd_signal)

#define LIBSTAT_DESCRIPTOR_CALLS(X) X(close) X(dup2) X(dup3) X(close_range) X(closefrom)

// After these, the process may be unable to open the trace.
#define LIBSTAT_USER_CALLS(X) X(setuid) X(seteuid) X(setreuid) X(setresuid) X(setfsuid)
#define LIBSTAT_VIEW_CALLS(X) X(chroot) X(pivot_root) X(setns) X(unshare)

#define LIBSTAT_LOCK_CALLS(X) \
  X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_timedlock) X(pthread_mutex_clocklock) \
  X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_timedrdlock) X(pthread_rwlock_clockrdlock) \
  X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock) X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockwrlock) \
  X(pthread_spin_lock) X(pthread_spin_trylock) \
  X(pthread_mutex_init) X(pthread_mutex_unlock) X(pthread_mutex_destroy) X(mtx_init) X(mtx_unlock) X(mtx_destroy) \
  X(pthread_rwlock_init) X(pthread_rwlock_unlock) X(pthread_rwlock_destroy) \
  X(pthread_spin_init) X(pthread_spin_unlock) X(pthread_spin_destroy) \
  X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_clockwait) X(pthread_barrier_wait) \
  X(sem_wait) X(sem_trywait) X(sem_timedwait) X(sem_clockwait) \
  X(mtx_lock) X(mtx_trylock) X(mtx_timedlock) X(cnd_wait) X(cnd_timedwait) X(thrd_yield) X(sched_yield) X(syscall)

#define LIBSTAT_HOOKS(X) \
  LIBSTAT_MALLOC_FAMILY(X) LIBSTAT_IDLING_CALLS(X) LIBSTAT_DESCRIPTOR_CALLS(X) LIBSTAT_USER_CALLS(X) \
  LIBSTAT_VIEW_CALLS(X) LIBSTAT_LOCK_CALLS(X) LIBSTAT_JUMP_CALLS(X) LIBSTAT_FATAL_CALLS(X) \
  X(__libc_malloc) X(__libc_calloc) X(__libc_realloc) X(__libc_free) X(__libc_memalign) \
  X(sigaction) X(signal) LIBSTAT_HANDLER_CALLS(X) X(sigprocmask) X(pthread_sigmask) X(mlockall) X(__read_chk) \
  X(read) X(sbrk) X(madvise) X(pkey_mprotect) X(mmap) X(mmap64) X(munmap) X(mremap) X(mprotect) X(dlopen) X(dlmopen) X(dlclose) \
  X(pthread_create) X(thrd_create) X(pthread_join) X(thrd_join) X(pthread_setname_np) \
  X(__libc_start_main) X(exit) X(_exit) X(_Exit) X(raise) X(kill) X(quick_exit) X(daemon) X(_Fork) X(clone) \
  X(execve) X(execv) X(execvp) X(execvpe) X(execl) X(execlp) X(execle) X(fexecve) X(execveat) \
  X(posix_spawn) X(posix_spawnp) X(pidfd_spawn) X(pidfd_spawnp) \
  X(system) X(popen) X(pclose) X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) \
  X(pthread_yield) X(__asan_default_options) X(prctl) X(setrlimit) X(setrlimit64) X(prlimit) X(prlimit64)
// clang-format on
