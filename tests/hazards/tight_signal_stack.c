// kind: makes each call that is safe in a signal handler with only 640 bytes of its signal stack left
// build: -pthread -Wl,-z,now
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <alloca.h>
#include <setjmp.h>

#include "tests/hazards/hooked_calls.h"

enum { kSpareBytes = 640, kStackBytes = 1 << 16, kIdleMilliseconds = 30 };

static char* const kCommand[] = {"true", NULL};
static const struct timespec kMoment = {0, 1000};
static char* lowest;
static sigjmp_buf escape;
static struct sigaction action;
static sigset_t no_signals;
static char buffer[1 << 20];
static int status;

// clang-format off
#define CALLS(X) \
  X(exit, _exit(42)) X(Exit, _Exit(42)) X(quick_exit, quick_exit(42)) X(abort, abort()) \
  X(raise, raise(SIGTERM)) X(kill, kill(getpid(), SIGTERM)) X(kill_parent, kill(getppid(), SIGCONT)) \
  X(fork, _Fork() == 0 ? _exit(0) : (void)wait(&status)) X(waitpid, waitpid(-1, &status, 0)) \
  X(execve, execve("/bin/true", kCommand, environ)) X(execv, execv("/bin/true", kCommand)) \
  X(execl, execl("/bin/true", "true", NULL)) X(execle, execle("/bin/true", "true", NULL, environ)) \
  X(fexecve, fexecve(open("/bin/true", O_RDONLY), kCommand, environ)) \
  X(read, status = (int)read(STDIN_FILENO, buffer, sizeof buffer)) X(close, close(STDIN_FILENO)) \
  X(dup2, dup2(STDOUT_FILENO, STDIN_FILENO)) X(setuid, status = setuid(getuid())) \
  X(sleep, sleep(0)) X(nanosleep, nanosleep(&kMoment, NULL)) X(poll, poll(NULL, 0, 1)) \
  X(select, select(0, NULL, NULL, NULL, &(struct timeval){0, 1})) \
  X(pselect, pselect(0, NULL, NULL, NULL, &kMoment, &no_signals)) \
  X(pause, (ualarm(1000, 0), pause())) X(sigsuspend, (ualarm(1000, 0), sigsuspend(&no_signals))) \
  X(sigaction, sigaction(SIGBUS, &action, NULL)) \
  X(sigprocmask, sigprocmask(SIG_SETMASK, &no_signals, NULL)) X(siglongjmp, siglongjmp(escape, 1)) \
  X(mappings, call_mappings()) X(futex, call_futex()) X(yield, sched_yield())
// clang-format on

#define DEFINE(name, call)       \
  static void use_##name(void) { \
    (void)(call);                \
  }
CALLS(DEFINE)

#define ROW(name, call) {#name, use_##name},
static const struct {
  const char* name;
  void (*use)(void);
} kCalls[] = {CALLS(ROW)};

static size_t chosen;

static void on_signal(int number) {
  volatile char* filler = alloca((size_t)((char*)__builtin_frame_address(0) - lowest) - kSpareBytes);
  filler[0] = (char)number;
  kCalls[chosen].use();
  filler[0] = 0;
}

static void call_in_handler(void) {
  memset(malloc(kLargeBytes), 1, kLargeBytes);
  if (fork() == 0) _exit(0);
  // No hook sees this wait, so after it a look at the process is due.
  if (sigsetjmp(escape, 1) == 0) {
    sigtimedwait(&no_signals, NULL, &(struct timespec){0, kIdleMilliseconds * 1000000L});
    pthread_kill(pthread_self(), SIGUSR1);
  }
  _exit(0);
}

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  churn(1000);
  lowest = (char*)map_anywhere(2 * kStackBytes, PROT_NONE) + kStackBytes;
  REQUIRE(mprotect(lowest, kStackBytes, PROT_READ | PROT_WRITE) == 0);
  REQUIRE(sigaltstack(&(stack_t){.ss_sp = lowest, .ss_size = kStackBytes}, NULL) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  pid_t children[COUNT_OF(kCalls)];
  for (chosen = 0; chosen < COUNT_OF(kCalls); chosen++) {
    children[chosen] = fork();
    if (children[chosen] == 0) call_in_handler();
  }
  int overflow_count = 0;
  for (size_t i = 0; i < COUNT_OF(kCalls); i++) {
    const int ending = wait_status_of(children[i]);
    overflow_count += WIFSIGNALED(ending) && WTERMSIG(ending) == SIGSEGV;
    say("%s: %d\n", kCalls[i].name, ending);
  }
  return overflow_count;
}
