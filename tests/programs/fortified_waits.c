// Fills 40 MB between waits that _FORTIFY_SOURCE renames, and then crashes, so only they can bring a sample.
// usage: fortified_waits poll|ppoll
// build: -pthread -O2 -D_FORTIFY_SOURCE=2 -fbuiltin
#define _GNU_SOURCE
#include <poll.h>

#include "tests/programs/common.h"

enum { STEPS = 4, STEP_BYTES = 10000000, PAUSE_MS = 50 };

// A call is renamed only if the compiler cannot know its size.
static volatile size_t one = 1;
static char* volatile block;

int main(int argc, char** argv) {
  const struct timespec pause = {0, PAUSE_MS * 1000000};
  struct pollfd none[1] = {{-1, 0, 0}};
  REQUIRE(argc == 2);
  block = malloc(STEPS * STEP_BYTES);
  for (int step = 0; step < 2 * STEPS; step++) {
    if (step < STEPS) memset(block + step * STEP_BYTES, 1, STEP_BYTES);
    if (strcmp(argv[1], "poll") == 0) REQUIRE(poll(none, one, PAUSE_MS) == 0);
    if (strcmp(argv[1], "ppoll") == 0) REQUIRE(ppoll(none, one, &pause, NULL) == 0);
  }
  // The shim does not see this one coming.
  __builtin_trap();
}
