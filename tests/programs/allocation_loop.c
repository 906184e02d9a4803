// build: -O2
// Usage: allocation_loop PAIRS
// Frees and allocates small blocks of mixed sizes, in random order.
#include <stdint.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  static void* slots[4096];
  uint64_t state = 1;
  for (long i = argc > 1 ? atol(argv[1]) : 0; i > 0; i--) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    void** slot = &slots[(state >> 33) % 4096];
    free(*slot);
    *slot = malloc(16 + (state >> 56));
  }
  return 0;
}
