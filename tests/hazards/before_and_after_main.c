// kind: allocates before any library constructor and after all library destructors
// build: -pthread
// exit: 0
// min-bytes: 3000000

// 1000000 bytes each: in preinit, in main, and in the final stream flush inside exit.
// Preinit also registers enough exit handlers and keys to make the C library allocate for them.
#define _GNU_SOURCE
#include "tests/programs/common.h"

static void* early_block;

static void nothing(void) {}

static void early(void) {
  pthread_key_t key;
  for (int i = 0; i < 40; i++) pthread_key_create(&key, NULL);
  for (int i = 0; i < 40; i++) atexit(nothing);
  churn(1000);
  early_block = malloc(64);
}
__attribute__((used, section(".preinit_array"))) static void (*hook)(void) = early;

static ssize_t sink(void* cookie, const char* data, size_t n) {
  churn(1000);
  (void)cookie;
  free(early_block);
  early_block = NULL;
  return write(1, data, n);
}

int main(void) {
  FILE* log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = sink});
  if (!log || !early_block) return 1;
  churn(1000);
  fputs("flushed during exit\n", log);
  return 0;
}
