// kind: uses SIGBUS itself, and looks at its handler and mask in every way that libc offers
// build: -pthread -Wno-deprecated-declarations
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <errno.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <ucontext.h>

#include "tests/hazards/hooked_calls.h"
#include "tests/programs/sleepers.h"

static char* self;
static char* beyond_file;
static sigset_t bus, none;
static sigjmp_buf escape;
static char signal_stack[1 << 17];
static _Atomic pid_t sleeper;

static void on_plain(int number) {
  if (number != SIGBUS || write(STDOUT_FILENO, "[handled]", strlen("[handled]")) < 0) _exit(1);
}

static void show_state(void) {
  struct sigaction action;
  sigset_t mask;
  sigset_t pending;
  REQUIRE(sigaction(SIGBUS, NULL, &action) == 0 && sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
  REQUIRE(sigpending(&pending) == 0);
  const char* handler = action.sa_handler == SIG_DFL   ? "default"
                        : action.sa_handler == SIG_IGN ? "ignored"
                                                       : "own";
  say("[%s, flags %x, masks %d%d, blocked %d%d, pending %d]", handler, action.sa_flags,
      sigismember(&action.sa_mask, SIGBUS), sigismember(&action.sa_mask, SIGUSR1), sigismember(&mask, SIGBUS),
      sigismember(&mask, SIGUSR1), sigismember(&pending, SIGBUS));
}

static void on_bus(int number, siginfo_t* info, void* context) {
  const char* here = __builtin_frame_address(0);
  const int is_fault = info->si_code > 0;
  say("[code %d, origin %d, was blocked %d, signal stack %d]", info->si_code,
      is_fault ? info->si_addr == beyond_file : info->si_pid == getpid(),
      sigismember(&((ucontext_t*)context)->uc_sigmask, number),
      here >= signal_stack && here < signal_stack + sizeof signal_stack);
  show_state();
  if (is_fault) siglongjmp(escape, 1);
}

static void handle(int flags) {
  struct sigaction action = {.sa_sigaction = on_bus, .sa_flags = SA_SIGINFO | flags};
  sigaddset(&action.sa_mask, SIGUSR1);
  REQUIRE(sigaction(SIGBUS, &action, NULL) == 0);
}

static void block(void) {
  sigprocmask(SIG_BLOCK, &bus, NULL);
}
static void block_thread(void) {
  pthread_sigmask(SIG_BLOCK, &bus, NULL);
}
static void unblock(void) {
  sigprocmask(SIG_UNBLOCK, &bus, NULL);
}
static void ignore(void) {
  say("[was default %d]", signal(SIGBUS, SIG_IGN) == SIG_DFL);
}
static void plain(void) {
  say("[was default %d]", signal(SIGBUS, on_plain) == SIG_DFL);
}
static void sysv(void) {
  say("[was default %d]", sysv_signal(SIGBUS, on_plain) == SIG_DFL);
}
static void restore(void) {
  say("[was own %d]", signal(SIGBUS, SIG_DFL) == on_plain);
}
static void detailed(void) {
  handle(0);
}
static void once(void) {
  handle((int)SA_RESETHAND);
}
static void undeferred(void) {
  handle(SA_NODEFER);
}
static void restarting(void) {
  handle(SA_RESTART);
}
static void on_stack(void) {
  handle(SA_ONSTACK);
}
static void raised(void) {
  raise(SIGBUS);
}
static void sent(void) {
  kill(getpid(), SIGBUS);
}
static void queued(void) {
  sigqueue(getpid(), SIGBUS, (union sigval){0});
}
static void suspended(void) {
  say("[%d]", sigsuspend(&none));
}

static void fault(void) {
  if (sigsetjmp(escape, 1) == 0) *(volatile char*)beyond_file = 1;
}

static void awaited(void) {
  int number = 0;
  REQUIRE(sigwait(&bus, &number) == 0 && number == SIGBUS);
}

static void polled(void) {
  siginfo_t info;
  REQUIRE(sigtimedwait(&bus, &info, &(struct timespec){0, 0}) == SIGBUS);
  say("[code %d]", info.si_code);
}

static void from_descriptor(void) {
  struct signalfd_siginfo info;
  say("[%zd]", read(signalfd(-1, &bus, SFD_NONBLOCK), &info, sizeof info));
}

static void* show_in_thread(void* unused) {
  show_state();
  return unused;
}

static void threaded(void) {
  join(start_thread(show_in_thread, NULL));
}
static void forked(void) {
  run_in_child(show_in_thread);
}
static void replaced(void) {
  execl(self, self, "show", NULL);
}
static void unrecorded(void) {
  execle(self, self, "show", NULL, (char*[]){NULL});
}

static void spawned(void) {
  pid_t child;
  REQUIRE(posix_spawn(&child, self, NULL, NULL, (char*[]){self, "show", NULL}, (char*[]){NULL}) == 0);
  REQUIRE(wait_status_of(child) == 0);
}

static void masked_handler(void) {
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_plain, .sa_mask = bus}, NULL);
  struct sigaction action;
  sigaction(SIGUSR2, NULL, &action);
  say("[masks %d]", sigismember(&action.sa_mask, SIGBUS));
}

static void* read_a_byte(void* fd) {
  char byte;
  sleeper = gettid();
  say("[read %zd]", read(*(int*)fd, &byte, 1));
  sleeper = 0;
  return NULL;
}

// Whether the read fails with EINTR depends on the disposition.
static void during_read(void) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const pthread_t reader = start_thread(read_a_byte, &ends[0]);
  wait_until_asleep(&sleeper);
  pthread_kill(reader, SIGBUS);
  while (sleeper != 0 && !is_asleep(sleeper)) usleep(200);
  REQUIRE(write(ends[1], "", 1) == 1);
  join(reader);
}

#define STORY(...)  \
  {                 \
#__VA_ARGS__, { \
      __VA_ARGS__   \
    }               \
  }
static const struct {
  const char* name;
  void (*steps[6])(void);
} kStories[] = {
    // clang-format off
    STORY(fault), STORY(raised), STORY(sent), STORY(ignore, fault), STORY(ignore, raised, sent),
    STORY(plain, raised, sent, restore, raised), STORY(sysv, raised, raised),
    STORY(detailed, fault, fault, raised, sent, queued), STORY(once, fault, fault), STORY(once, sent, sent),
    STORY(undeferred, fault, sent), STORY(on_stack, fault, sent), STORY(detailed, block, fault),
    STORY(block, unblock), STORY(block_thread, raised, awaited, unblock), STORY(block, sent, awaited, unblock),
    STORY(block, queued, polled), STORY(block, sent, from_descriptor), STORY(block, sent, unblock),
    STORY(detailed, block, sent, sent, unblock), STORY(plain, block, raised, suspended),
    STORY(block, sent, ignore, unblock), STORY(block, sent, forked, replaced),
    STORY(block, threaded, forked, spawned, replaced), STORY(block, unrecorded),
    STORY(ignore, forked, spawned, replaced), STORY(ignore, unrecorded),
    STORY(detailed, threaded, forked, spawned, replaced), STORY(masked_handler),
    STORY(detailed, during_read), STORY(restarting, during_read), STORY(ignore, during_read),
    STORY(block, during_read),
    // clang-format on
};

static void act_out(void (*const steps[6])(void)) {
  // Ends a wait for a signal that was lost.
  alarm(10);
  for (size_t i = 0; i < COUNT_OF(kStories[0].steps) && steps[i] != NULL; i++) {
    steps[i]();
    show_state();
    call_heap();
  }
  _exit(0);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    show_state();
    return 0;
  }
  self = argv[0];
  churn(1000);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  sigaddset(&bus, SIGBUS);
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  beyond_file = mmap(NULL, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
  for (size_t i = 0; i < COUNT_OF(kStories); i++) {
    say("%s: ", kStories[i].name);
    const pid_t child = fork();
    if (child == 0) act_out(kStories[i].steps);
    say(" ended with %d\n", wait_status_of(child));
  }
  return 0;
}
