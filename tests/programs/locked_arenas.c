// Locks all its memory, scatters its heap over the address space, and prints its RSS in KiB.
// It needs the right to lock some GiB.
// build: -pthread
#define _GNU_SOURCE
#include "tests/hazards/hooked_calls.h"

enum { kArenas = 4, kBlocks = 10000, kGapBytes = 700 << 20, kStackBytes = 1 << 16 };

static void* blocks[kArenas][kBlocks];
static sem_t filled;

// The thread stays, so that the next one needs another arena.
static void* fill_arena(void* list) {
  for (int i = 0; i < kBlocks; i++) ((void**)list)[i] = malloc(40);
  sem_post(&filled);
  pause();
  return NULL;
}

int main(void) {
  pthread_attr_t attributes;
  REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, kStackBytes) == 0);
  REQUIRE(sem_init(&filled, 0, 0) == 0 && mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  for (int arena = 0; arena < kArenas; arena++) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, fill_arena, blocks[arena]) == 0 && sem_wait(&filled) == 0);
    map_anywhere(kGapBytes, PROT_NONE);
  }
  for (int i = 0; i < kArenas * kBlocks; i++) free(blocks[i % kArenas][i / kArenas]);
  char status[4096] = "";
  REQUIRE(read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0);
  say("%ld\n", atol(strstr(status, "VmRSS:") + strlen("VmRSS:")));
  return 0;
}
