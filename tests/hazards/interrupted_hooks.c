// kind: has a thread stopped, or taken out of a hooked call, at any instruction while another goes on
// cases: suspend jump cancel exit
// build: -pthread -Wl,-z,now
// exit: 0
// min-bytes: 200000000
#define _GNU_SOURCE
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/hazards/hooked_calls.h"
#include "tests/hazards/witnesses.h"

enum { kRounds = 400, kLongestDelayMicroseconds = 150, kMostTries = 10 };

static const char* way;
static int to_bystander[2], to_victim[2];
static sigjmp_buf timeout;
static volatile sig_atomic_t round_number, try_count, is_interrupted, is_in_library_call;
static struct dl_find_object libc;

static void pass_turn(const int ends[2]) {
  REQUIRE(write(ends[1], "", 1) == 1);
}

static void await_turn(const int ends[2]) {
  char byte;
  REQUIRE(read(ends[0], &byte, 1) == 1);
}

static void interrupt_soon(void) {
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + round_number % kLongestDelayMicroseconds}},
            NULL);
}

static int is_in_libc(const ucontext_t* context) {
#ifdef __aarch64__
  const uintptr_t address = context->uc_mcontext.pc;
#else
  const uintptr_t address = context->uc_mcontext.gregs[REG_RIP];
#endif
  return address >= (uintptr_t)libc.dlfo_map_start && address < (uintptr_t)libc.dlfo_map_end;
}

static void on_alarm(int number, siginfo_t* info, void* context) {
  (void)info;
  const int saved_errno = errno;
  if (is(way, "suspend")) {
    pass_turn(to_bystander);
    await_turn(to_victim);
    is_interrupted = 1;
  } else if (is_in_library_call && is_in_libc(context)) {
    // Nothing may leave libc's own malloc half done.
    is_interrupted = ++try_count == kMostTries;
    if (!is_interrupted) interrupt_soon();
  } else if (is(way, "jump")) {
    siglongjmp(timeout, number);
  } else if (is(way, "exit")) {
    pthread_exit(NULL);
  } else {
    // The cancellation acts at once, and unwinds through this handler into the interrupted call.
    pthread_cancel(pthread_self());
    pthread_testcancel();
  }
  errno = saved_errno;
}

static void mask_alarm(int how) {
  sigset_t alarm;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  pthread_sigmask(how, &alarm, NULL);
}

// Each round keeps to one kind of call, so that the short ones are hit too.
static void* work_until_interrupted(void* unused) {
  const size_t kind = round_number % (2 * COUNT_OF(kSystemCalls));
  is_interrupted = try_count = 0;
  is_in_library_call = kind >= COUNT_OF(kSystemCalls);
  if (sigsetjmp(timeout, 1) != 0) return unused;
  mask_alarm(SIG_UNBLOCK);
  interrupt_soon();
  while (!is_interrupted) {
    if (!is_in_library_call) {
      kSystemCalls[kind]();
    } else if (kind % 4 == 0) {
      call_locks();
    } else {
      call_by_path(round_number, call_heap);
    }
  }
  return unused;
}

static void* stand_by(void* unused) {
  forbid_waiting();
  pass_turn(to_victim);
  for (;;) {
    await_turn(to_bystander);
    call_by_path(round_number, call_heap);
    call_everything(NULL);
    pass_turn(to_victim);
  }
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2 && pipe(to_bystander) == 0 && pipe(to_victim) == 0);
  way = argv[1];
  REQUIRE(_dl_find_object((void*)gnu_get_libc_version(), &libc) == 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO | SA_RESTART},
            NULL);
  mask_alarm(SIG_BLOCK);
  start_thread(stand_by, NULL);
  await_turn(to_victim);
  for (; round_number < kRounds; round_number++) {
    if (is(way, "suspend") || is(way, "jump")) {
      work_until_interrupted(NULL);
    } else {
      join(start_thread(work_until_interrupted, NULL));
    }
    if (is(way, "suspend")) continue;
    pass_turn(to_bystander);
    await_turn(to_victim);
  }
  say("the other thread never waited\n");
  return 0;
}
