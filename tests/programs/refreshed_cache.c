// Fills a cache of 20 MB, and then replaces its entries, in each of some forks or else itself.
// usage: refreshed_cache slowly|at_once FORKS
#include "tests/programs/common.h"

enum { kEntryCount = 20000, kEntryBytes = 1000, kEntriesPerPause = 40, kPauseMicroseconds = 10000 };

static void* entries[kEntryCount];

__attribute__((noinline)) static void put(int index) {
  free(entries[index]);
  REQUIRE((entries[index] = malloc(kEntryBytes)) != NULL);
}

static void refresh(int is_slow) {
  for (int index = 0; index < (is_slow ? kEntryCount * 3 / 5 : kEntryCount); index++) {
    put(index);
    if (is_slow && index % kEntriesPerPause == 0) usleep(kPauseMicroseconds);
  }
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const int fork_count = atoi(argv[2]);
  for (int index = 0; index < kEntryCount; index++) put(index);
  if (fork_count == 0) refresh(is(argv[1], "slowly"));
  // A fork leaves only when all have closed their ends of this pipe.
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  for (int i = 0; i < fork_count; i++) {
    if (fork() != 0) continue;
    refresh(is(argv[1], "slowly"));
    char byte;
    close(ends[1]);
    _exit((int)read(ends[0], &byte, 1));
  }
  close(ends[1]);
  while (wait(NULL) > 0) {
  }
  return 0;
}
