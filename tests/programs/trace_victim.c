// Works before and after its trace is damaged, by someone else or by its own output.
// usage: trace_victim STATE PATH fifo|rewrite [BYTES]
// With `fifo` it says "ready", and goes on once the pipe at PATH has a writer. Otherwise it writes BYTES to
// PATH. build: -pthread
#define _GNU_SOURCE
#include <sys/stat.h>

#include "tests/hazards/hooked_calls.h"

static char** arguments;
static _Atomic int has_worked;

static void write_output(const char* path, long bytes) {
  FILE* file = fopen(path, "w");
  REQUIRE(file != NULL);
  // The allocations let the shim run while the file is partly written.
  for (long i = 0; i < bytes; i++) {
    fputc('x', file);
    if (i % kPageBytes == 0) churn(1);
  }
  REQUIRE(fclose(file) == 0);
}

static void suffer_damage(void) {
  if (is(arguments[3], "fifo")) {
    say("ready\n");
    REQUIRE(open(arguments[2], O_RDONLY) >= 0);
  } else {
    write_output(arguments[2], atol(arguments[4]));
  }
}

static void* work_on_both_sides(void* unused) {
  call_everything(NULL);
  has_worked = 1;
  // No hook sees this wait, so none is running during the damage.
  REQUIRE(open("resume", O_RDONLY) >= 0);
  return call_everything(unused);
}

static void keep_block(void) {
  REQUIRE(malloc(kLargeBytes));
}

static void work_after_damage(int number) {
  (void)number;
  suffer_damage();
  call_everything(NULL);
  for (unsigned path = 256; path < 512; path++) call_by_path(path, keep_block);
}

// The shim's own faults must never get here.
static void on_bus(int number) {
  _exit(number);
}

int main(int argc, char** argv) {
  REQUIRE(argc >= 4);
  arguments = argv;
  const char* state = argv[1];
  sigset_t every_signal;
  sigfillset(&every_signal);
  if (is(state, "blocked")) pthread_sigmask(SIG_BLOCK, &every_signal, NULL);
  if (is(state, "own_handler")) signal(SIGBUS, on_bus);
  if (is(state, "ignoring")) signal(SIGBUS, SIG_IGN);
  unlink("resume");
  REQUIRE(mkfifo("resume", 0600) == 0);
  const pthread_t worker = start_thread(work_on_both_sides, NULL);
  while (!has_worked) usleep(100);
  churn(1000);

  if (is(state, "in_handler")) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work_after_damage, .sa_mask = every_signal}, NULL);
    raise(SIGUSR1);
  } else {
    work_after_damage(0);
  }
  REQUIRE(open("resume", O_WRONLY) >= 0);
  join(worker);
  join(start_thread(call_everything, NULL));
  run_in_child(call_everything);
  REQUIRE(system("exec echo a child ran") == 0);
  say("done\n");
  return 0;
}
