// A service with a 160 MB cache that allocates 1 GB/s, for as many seconds as its first argument says. It has
// start-up data and a sawtooth too. Unless the second argument is "mended", each of two leaks takes 2% of the
// heap. build: -fno-optimize-sibling-calls
#include "tests/programs/common.h"

#define SITE __attribute__((noinline))

enum {
  kEntries = 160000,
  kEntryBytes = 1000,
  kRequestBytes = 4000,
  kLeakBytes = 3200000,
  kMostBatched = 4000
};
static const double kRequestsPerSecond = 200000;

static void* volatile sink;
static void* cache[kEntries];
static void* batch[kMostBatched];

SITE static void load_settings(void) {
  for (int i = 0; i < 20000; i++) sink = malloc(200);
}

SITE static void cache_put(int key) {
  free(cache[key]);
  cache[key] = malloc(kEntryBytes);
}

SITE static void parse_request(void) {
  free(sink = malloc(kRequestBytes));
}

SITE static void* add_to_batch(void) {
  return malloc(1500);
}

SITE static void audit(void) {
  sink = malloc(64);
}

// It frees all its blocks but a few.
SITE static void reply(int forgets) {
  sink = malloc(400);
  if (!forgets) free(sink);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const double seconds = atof(argv[1]);
  const double leak_rate = is(argv[2], "mended") ? 0 : kLeakBytes / seconds;
  load_settings();
  for (int key = 0; key < kEntries; key++) cache_put(key);

  const double start = seconds_on(CLOCK_MONOTONIC);
  long requests = 0, audit_bytes = 0, reply_bytes = 0, tooth = 0;
  int batched = 0;
  // The leaks go by the clock, so that their rate holds on a loaded machine.
  for (double now = 0; now < seconds;) {
    now = seconds_on(CLOCK_MONOTONIC) - start;
    for (; audit_bytes < leak_rate * now; audit_bytes += 64) audit();
    for (long i = 0; i < 200 || reply_bytes < leak_rate * now; i++) {
      const int forgets = reply_bytes < leak_rate * now;
      reply(forgets);
      reply_bytes += forgets ? 400 : 0;
    }
    const double teeth = 5.9 * now / seconds;
    for (; tooth < (long)teeth; tooth++) {
      while (batched > 0) free(batch[--batched]);
    }
    while (batched < (int)((teeth - (double)tooth) * kMostBatched)) batch[batched++] = add_to_batch();
    for (int i = 0; i < 200; i++, requests++) {
      parse_request();
      cache_put(rand() % kEntries);
    }
    if (requests > kRequestsPerSecond * now) usleep(1000);
  }
  return 0;
}
