// kind: changes its signal mask or descriptors where the shim's notes of them could go stale
// cases: jump vfork log
// build: -pthread
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/programs/common.h"

static sigjmp_buf escape;

static void on_bus_error(int number) {
  siglongjmp(escape, number);
}

static void fault_after_jump(void) {
  signal(SIGBUS, on_bus_error);
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  if (sigsetjmp(escape, 1) == 0) {
    sigprocmask(SIG_BLOCK, &bus, NULL);
    siglongjmp(escape, 1);
  }
  volatile char* beyond_file = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
  if (sigsetjmp(escape, 1) == 0) *beyond_file = 1;
  say("the fault was handled\n");
}

static void unblock_in_vfork_child(void) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  sigemptyset(&signals);
  // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): as shells do
  if (vfork() == 0) _exit(sigprocmask(SIG_SETMASK, &signals, NULL));
  sigprocmask(SIG_BLOCK, NULL, &signals);
  say("blocked: %d\n", sigismember(&signals, SIGBUS));
}

// With the flags by which the shim knows a descriptor that it has borrowed.
static void write_log_in_child(void) {
  join(start_thread(churn_a_megabyte, NULL));
  const int log = open("/dev/null", O_RDWR | O_APPEND | O_NONBLOCK | O_NOFOLLOW);
  const pid_t child = fork();
  if (child == 0) _exit(write(log, "", 1) == 1 ? 0 : 1);
  say("the child ended with %d\n", wait_status_of(child));
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  churn(1000);
  if (is(argv[1], "jump")) fault_after_jump();
  if (is(argv[1], "vfork")) unblock_in_vfork_child();
  if (is(argv[1], "log")) write_log_in_child();
  return 0;
}
