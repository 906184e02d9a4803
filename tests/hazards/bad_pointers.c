// kind: probes the kernel with pointers that it must refuse, wholly or after their first bytes
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <errno.h>
#include <spawn.h>

#include "tests/hazards/hooked_calls.h"
#include "tests/hazards/seccomp_rules.h"

static char* const kCommand[] = {"true", NULL};
static const struct timespec kMoment = {0, 1000};
static int word;
static struct epoll_event event;
static pid_t spawned;

static pid_t ended_child(void) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  return child;
}

// Its one element is the last word before the guard page.
static char* const* unterminated(char* guard) {
  char** list = (char**)guard - 1;
  list[0] = "true";
  return list;
}

// clang-format off
#define CALLS(X) \
  X(execve(bad, kCommand, environ)) X(execve("/bin/true", bad, environ)) X(execve("/bin/true", kCommand, bad)) \
  X(execve("/bin/true", LIST(bad), environ)) X(execve("/bin/true", kCommand, LIST(bad))) \
  X(execve("/bin/true", unterminated(guard), environ)) X(execve("/bin/true", kCommand, unterminated(guard))) \
  X(execv(bad, kCommand)) X(execv("/bin/true", LIST(bad))) X(execvp("/bin/true", LIST(bad))) \
  X(execvpe("/bin/true", kCommand, LIST(bad))) X(execl("/bin/true", "true", bad, NULL)) \
  X(execlp("/bin/true", "true", bad, NULL)) X(execle("/bin/true", "true", NULL, bad)) \
  X(fexecve(open("/bin/true", O_RDONLY), LIST(bad), environ)) X(execveat(AT_FDCWD, bad, kCommand, environ, 0)) \
  X(syscall(SYS_execve, "/bin/true", LIST(bad), environ)) \
  X(posix_spawn(&spawned, bad, NULL, NULL, kCommand, environ)) \
  X(posix_spawn(&spawned, "/bin/true", NULL, NULL, LIST(bad), environ)) \
  X(posix_spawnp(&spawned, "/bin/true", NULL, NULL, kCommand, LIST(bad))) X(system(bad)) X(!popen(bad, "r")) \
  X((ended_child(), wait(bad))) X(waitpid(ended_child(), bad, 0)) X(wait4(ended_child(), &word, 0, bad)) \
  X((ended_child(), wait3(bad, 0, NULL))) X(waitid(P_PID, ended_child(), bad, WEXITED)) \
  X(syscall(SYS_clone3, bad, 88)) X(nanosleep(bad, NULL)) X(nanosleep(&kMoment, bad)) \
  X(clock_nanosleep(CLOCK_MONOTONIC, 0, bad, NULL)) X(poll(bad, 1, 1)) X(ppoll(bad, 1, &kMoment, NULL)) \
  X(ppoll(NULL, 0, &kMoment, bad)) X(select(64, bad, NULL, NULL, &(struct timeval){0, 1})) \
  X(pselect(0, NULL, NULL, NULL, &kMoment, bad)) X(epoll_pwait(epoll_create1(0), &event, 1, 1, bad)) \
  X(sigsuspend(bad)) X(sigwait(bad, &word)) X(sigwaitinfo(bad, NULL)) X(sigtimedwait(bad, NULL, &kMoment)) \
  X(sigprocmask(SIG_BLOCK, NULL, bad)) X(pthread_sigmask(SIG_BLOCK, NULL, bad)) X(sigpending(bad)) \
  X(sigaltstack(bad, NULL)) X(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8)) \
  X(syscall(SYS_rt_sigaction, SIGBUS, bad, NULL, 8)) X(read(open("/dev/zero", O_RDONLY), bad, 1 << 20)) \
  X(setrlimit(RLIMIT_FSIZE, bad)) X(setrlimit(RLIMIT_NOFILE, bad)) X(prlimit(0, RLIMIT_NOFILE, bad, NULL)) \
  X(prlimit(0, RLIMIT_AS, NULL, bad)) X(syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, bad, NULL)) \
  X(prctl(PR_SET_NAME, bad)) X(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, bad)) \
  X(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, bad})) \
  X(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, bad)) \
  X(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){1, bad})) \
  X(syscall(SYS_futex, bad, FUTEX_WAIT_PRIVATE, 0, &kMoment)) X(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, bad)) \
  X(syscall(SYS_futex, bad, FUTEX_LOCK_PI_PRIVATE, 0, &kMoment)) X(chroot(bad)) X(open(bad, O_WRONLY | O_TRUNC)) \
  X(munmap(bad, (size_t)-1)) X(mprotect(bad, (size_t)-1, PROT_READ)) X(madvise(bad, (size_t)-1, MADV_DONTNEED)) \
  X((long)mremap(bad, kPageBytes, (size_t)-1, 0)) X((long)mmap(bad, (size_t)-1, PROT_READ, MAP_FIXED | MAP_PRIVATE, -1, 0))
#define LIST(element) ((char*[]){"true", element, NULL})
// clang-format on

// Each is a child's whole work, so that one crash hides no other.
#define TRY(call)                                           \
  if (is_child_for(#call)) {                                \
    errno = 0;                                              \
    const long result = (call);                             \
    say("%ld, errno %d", result, result == -1 ? errno : 0); \
    _exit(0);                                               \
  }

static int failure_count;

static int is_child_for(const char* call) {
  say("%s: ", call);
  const pid_t child = fork();
  if (child == 0) return 1;
  const int status = wait_status_of(child);
  failure_count += status != 0;
  say(status == 0 ? "\n" : "crashed\n");
  return 0;
}

static void try_each_call(void* bad, char* guard) {
  CALLS(TRY)
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  churn(1000);
  char* guard = (char*)map_anywhere(2 * kMappedBytes, PROT_READ | PROT_WRITE) + kMappedBytes;
  REQUIRE(mprotect(guard, kMappedBytes, PROT_NONE) == 0);
  memset(guard - 2, 'x', 2);
  try_each_call((void*)8, guard);
  try_each_call(guard - 2, guard);
  return failure_count;
}
