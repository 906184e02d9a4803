// kind: allocates from ever new stacks while descriptors are scarce, and tolerates no wait or borrowed one
// cases: last_one spare_one none_left closing
// build: -pthread
// exit: 0
// min-bytes: 300000000
#define _GNU_SOURCE
#include "tests/hazards/hooked_calls.h"
#include "tests/hazards/witnesses.h"

enum { kLimit = 64, kPaths = 1024 };

static _Atomic int is_ready, may_start, is_done;

static void keep_large_block(void) {
  REQUIRE(malloc(kLargeBytes));
}

static void* work(void* unused) {
  forbid_waiting();
  is_ready = 1;
  while (!may_start) poll(NULL, 0, 1);
  for (unsigned path = kPaths; path < 2 * kPaths; path++) {
    call_by_path(path, keep_large_block);
    call_mappings();
    if (path % 16 == 0) poll(NULL, 0, 1);
  }
  is_done = 1;
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const pthread_t worker = start_thread(work, NULL);
  while (!is_ready) usleep(100);
  if (!is(argv[1], "closing")) {
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){kLimit, kLimit}) == 0);
    int count = 0;
    while (dup(STDIN_FILENO) >= 0) count++;
    say("%d descriptors were free\n", count);
  }
  if (is(argv[1], "last_one") || is(argv[1], "spare_one")) close(kLimit - 1);
  may_start = 1;
  while (!is_done && (is(argv[1], "last_one") || is(argv[1], "closing"))) {
    const int fd = open("/dev/null", O_RDONLY);
    REQUIRE(fd >= 0 && close(fd) == 0);
  }
  join(worker);
  say("done\n");
  return 0;
}
