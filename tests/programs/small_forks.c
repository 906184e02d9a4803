// 100 forks in turn, each of which allocates 200 blocks of 1008 bytes and keeps them.
#include "tests/programs/common.h"

static void* volatile sink;

static void* hold_blocks(void* unused) {
  for (int i = 0; i < 200; i++) sink = malloc(1008);
  return unused;
}

int main(void) {
  for (int i = 0; i < 100; i++) run_in_child(hold_blocks);
  return 0;
}
