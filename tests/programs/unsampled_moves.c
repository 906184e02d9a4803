// A parent and its fork take turns, and one's heap moves where no sample shows it while the other is at its
// peak. Pipes pass the turn, since the shim does not see those waits.
// usage: unsampled_moves dip|rise|killed_rise BYTES. Prints the true peak of the two together.
#include <signal.h>

#include "tests/programs/common.h"

enum { MB = 1000 * 1000 };

static int to_child[2], to_parent[2];
static void* volatile sink;

static void pass_turn(int ends[2]) {
  REQUIRE(write(ends[1], "", 1) == 1);
}

static void await_turn(int ends[2]) {
  char byte;
  REQUIRE(read(ends[0], &byte, 1) == 1);
}

// The parent does without `bytes` just while its fork holds 5 MB.
static long dip(long bytes) {
  if (fork() == 0) {
    await_turn(to_child);
    free(malloc(5 * MB));
    pass_turn(to_parent);
    await_turn(to_child);
    _exit(0);
  }
  void* block = malloc(bytes);
  sink = malloc(3 * MB);
  free(block);
  pass_turn(to_child);
  await_turn(to_parent);
  sink = malloc(bytes);
  pass_turn(to_child);
  wait(NULL);
  return 8 * MB;
}

// The fork, well below its own peak, briefly adds `bytes` while its parent is at its highest.
static long rise(long bytes, int is_killed) {
  if (fork() == 0) {
    free(malloc(20 * MB));
    // Long enough for a sample to fall due, which closes the interval that holds the peak.
    usleep(300000);
    sink = malloc(MB);
    pass_turn(to_parent);
    await_turn(to_child);
    free(malloc(bytes));
    if (is_killed) raise(SIGKILL);
    _exit(0);
  }
  await_turn(to_parent);
  sink = malloc(5 * MB);
  sink = malloc(45 * MB);
  pass_turn(to_child);
  wait(NULL);
  return 51 * MB + bytes;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3 && pipe(to_child) == 0 && pipe(to_parent) == 0);
  const long bytes = atol(argv[2]);
  say("%ld\n", is(argv[1], "dip") ? dip(bytes) : rise(bytes, is(argv[1], "killed_rise")));
  return 0;
}
