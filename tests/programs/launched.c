// Programs for `statreport run` and the reports on it. The first argument picks one.
// build: -pthread
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/programs/common.h"

static const char* thread_name;

// What a process inherits.
static void print_state(char** arguments) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action = {0};
    sigaction(signal, NULL, &action);
    if (sigismember(&blocked, signal) == 1) printf("blocked %d\n", signal);
    if (action.sa_handler == SIG_IGN) printf("ignored %d\n", signal);
  }
  for (int fd = 0; fd < 64; fd++) {
    if (fcntl(fd, F_GETFD) >= 0) printf("open %d\n", fd);
  }
  for (; *arguments != NULL; arguments++) printf("<%s>\n", *arguments);
  for (int byte; (byte = getchar()) != EOF;) putchar(byte);
}

static void exec_with_odd_state(char** command) {
  signal(SIGCHLD, SIG_IGN);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGHUP, SIG_IGN);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  dup2(STDOUT_FILENO, 7);
  execv(command[0], command);
  abort();
}

// Real-time signals queue, so one that came twice is counted twice.
static void count_signals(void) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGRTMIN);
  sigaddset(&wanted, SIGRTMIN + 1);
  sigprocmask(SIG_BLOCK, &wanted, NULL);
  say("ready\n");
  int count = 0;
  for (int signal = 0; signal != SIGRTMIN + 1; count += signal == SIGRTMIN)
    signal = sigwaitinfo(&wanted, NULL);
  printf("%d\n", count);
}

__attribute__((noinline)) static void* hold_steady(void) {
  return malloc(400000);
}

__attribute__((noinline)) static void* hold_growing(size_t bytes) {
  return malloc(bytes);
}

// The peak is exactly `bytes`.
static void hold(size_t bytes) {
  void* steady = hold_steady();
  free(hold_growing(bytes - 400000));
  free(steady);
}

// Five spins, three yields and at least 0.1 s of allocating and sleeping.
static void* work(void* unused) {
  prctl(PR_SET_NAME, thread_name);
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  for (int i = 0; i < 5; i++) {
    if (pthread_mutex_trylock(&lock) == 0) abort();
  }
  pthread_mutex_unlock(&lock);
  for (int i = 0; i < 3; i++) sched_yield();
  for (int round = 0; round < 100; round++) {
    for (int i = 0; i < 20000; i++) free(realloc(malloc(16), 100 + i % 400));
    free(memset(malloc(1 << 20), 1, 1 << 20));
    usleep(1000);
  }
  return unused;
}

static void on_two_threads(void* (*body)(void*)) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) threads[i] = start_thread(body, NULL);
  for (int i = 0; i < 2; i++) join(threads[i]);
}

static _Atomic int busy_thread_count;

static void* work_until_killed(void* unused) {
  churn_for(0.05);
  if (++busy_thread_count == 2) kill(getpid(), SIGKILL);
  for (;;) churn(1000);
  return unused;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  thread_name = argc > 2 ? argv[2] : "worker";
  if (is(argv[1], "state")) print_state(argv + 2);
  if (is(argv[1], "odd-state")) exec_with_odd_state(argv + 2);
  if (is(argv[1], "count-signals")) count_signals();
  if (is(argv[1], "hold")) hold(strtoul(argv[2], NULL, 10));
  if (is(argv[1], "threads")) on_two_threads(work);
  if (is(argv[1], "killed-threads")) on_two_threads(work_until_killed);
  return 0;
}
