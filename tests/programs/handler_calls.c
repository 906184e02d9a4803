// Usage: handler_calls TICKS
// Only a signal handler uses the heap, which is safe, while the thread makes other calls that the shim hooks.
// Each tick allocates 100, 1000, 200,000 and 3000 bytes, the last by growing the second. It keeps the first.
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "tests/programs/common.h"

static volatile sig_atomic_t ticks_left;
static void* last_block;

static void arm(void) {
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50}}, NULL);
}

static void on_tick(int number) {
  REQUIRE(number == SIGALRM && malloc(100) != NULL);
  free(last_block);
  last_block = malloc(1000);
  free(malloc(200000));
  last_block = realloc(last_block, 3000);
  if (--ticks_left > 0) arm();
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  ticks_left = atoi(argv[1]);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
  arm();
  while (ticks_left > 0) {
    munmap(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
    poll(NULL, 0, 0);
  }
  return 0;
}
