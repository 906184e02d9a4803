// A tree of forks that allocate, free, fork and leave at random, whether a block is their own or inherited.
// They take turns and keep a ledger in shared memory, where a block counts once while anyone holds it.
// usage: fork_tree SEED. Prints the true peak of the whole tree, the most that one process held, and the sum
// of the most that each held.
// build: -pthread
#include <errno.h>
#include <sys/mman.h>

#include "tests/programs/common.h"

enum { STEPS = 60, MOST_PROCESSES = 6 };

static struct {
  pthread_mutex_t turn;
  unsigned random;
  int step, process_count;
  long live_bytes, peak_bytes, largest_peak_bytes, sum_of_peaks_bytes;
  struct {
    long bytes;
    int holder_count;
  } blocks[STEPS];  // by the step that allocated each
} * ledger;

static void* held[STEPS];
static long own_bytes, own_peak_bytes;

static int random_below(int limit) {
  return rand_r(&ledger->random) % limit;
}

static void take_turn(void) {
  if (pthread_mutex_lock(&ledger->turn) != EOWNERDEAD) return;
  pthread_mutex_consistent(&ledger->turn);
  // The kernel hands the lock on before its holder has quite gone.
  usleep(3000);
}

static void allocate(int block, long most_bytes) {
  const long bytes = 1 + most_bytes * random_below(1000) / 1000;
  held[block] = malloc(bytes);
  ledger->blocks[block].bytes = bytes;
  ledger->blocks[block].holder_count = 1;
  ledger->live_bytes += bytes;
  own_bytes += bytes;
  if (own_bytes > own_peak_bytes) own_peak_bytes = own_bytes;
  if (ledger->live_bytes > ledger->peak_bytes) ledger->peak_bytes = ledger->live_bytes;
}

static void let_go(int block) {
  if (held[block] != NULL) own_bytes -= ledger->blocks[block].bytes;
  if (held[block] != NULL && --ledger->blocks[block].holder_count == 0)
    ledger->live_bytes -= ledger->blocks[block].bytes;
  held[block] = NULL;
}

static void free_one(void) {
  int block = random_below(STEPS);
  for (int tries = 0; tries < STEPS && held[block] == NULL; tries++) block = (block + 1) % STEPS;
  free(held[block]);
  let_go(block);
}

// True in the child, which does not have the turn.
static int split(void) {
  for (int block = 0; block < STEPS; block++) ledger->blocks[block].holder_count += held[block] != NULL;
  ledger->process_count++;
  if (fork() != 0) return 0;
  own_peak_bytes = own_bytes;
  return 1;
}

__attribute__((noreturn)) static void leave(void) {
  for (int block = 0; block < STEPS; block++) let_go(block);
  if (own_peak_bytes > ledger->largest_peak_bytes) ledger->largest_peak_bytes = own_peak_bytes;
  ledger->sum_of_peaks_bytes += own_peak_bytes;
  ledger->process_count--;
  _exit(0);
}

__attribute__((noreturn)) static void play(long most_bytes, int most_pause_us) {
  for (;;) {
    take_turn();
    if (ledger->step == STEPS) leave();
    const int step = ledger->step++;
    const int choice = random_below(20);
    const int pause_us = random_below(most_pause_us);
    if (choice < 8) {
      allocate(step, most_bytes);
    } else if (choice < 15) {
      free_one();
    } else if (choice < 18) {
      if (ledger->process_count < MOST_PROCESSES && split()) continue;
    } else if (ledger->process_count > 1) {
      leave();
    }
    pthread_mutex_unlock(&ledger->turn);
    if (pause_us > 0) usleep(pause_us);
  }
}

int main(int argc, char** argv) {
  int all_gone[2];
  REQUIRE(argc == 2 && pipe(all_gone) == 0);
  ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_mutexattr_t shared;
  pthread_mutexattr_init(&shared);
  pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&ledger->turn, &shared);

  const int seed = atoi(argv[1]);
  const long most_bytes[] = {500, 100000, 20000000};
  const int most_pause_us[] = {1, 500, 8000};
  ledger->random = seed;
  if (split()) play(most_bytes[seed % 3], most_pause_us[seed / 3 % 3]);
  close(all_gone[1]);
  char byte;
  REQUIRE(read(all_gone[0], &byte, 1) == 0);
  say("%ld %ld %ld\n", ledger->peak_bytes, ledger->largest_peak_bytes, ledger->sum_of_peaks_bytes);
  return 0;
}
