// One large block that shrinks and grows fast, and is once, for one call, 5,050,000 bytes.
#include "tests/programs/common.h"

__attribute__((noinline)) static void* pulse(void* block, size_t bytes) {
  block = realloc(block, bytes);
  REQUIRE(block != NULL);
  return block;
}

int main(void) {
  void* block = NULL;
  for (int i = 0; i < 40000; i++) block = pulse(block, i == 30001 ? 5050000 : i % 2 != 0 ? 5000000 : 4900000);
  free(block);
  return 0;
}
