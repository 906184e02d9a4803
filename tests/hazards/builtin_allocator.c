// kind: allocator linked into the executable, which takes precedence over any shared library
// build: -pthread
// exit: 0
// min-bytes: 2000000
// or-note: heap_not_observed

// A bump allocator that takes a mutex on each request and never reuses memory.
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static char arena[256 << 20];
static size_t used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void* memalign(size_t align, size_t n) {
  if (align < 16) align = 16;
  uintptr_t base = (uintptr_t)arena;
  pthread_mutex_lock(&lock);
  size_t at = ((base + used + sizeof n + align - 1) & ~(align - 1)) - base;
  int fits = at <= sizeof arena && n <= sizeof arena - at;
  if (fits) used = at + n;
  pthread_mutex_unlock(&lock);
  if (!fits) {
    errno = ENOMEM;
    return NULL;
  }
  memcpy(arena + at - sizeof n, &n, sizeof n);
  return arena + at;
}
size_t malloc_usable_size(void* p) {
  return p ? ((size_t*)p)[-1] : 0;
}
void* malloc(size_t n) {
  return memalign(16, n);
}
void free(void* p) {
  (void)p;
}
void* aligned_alloc(size_t align, size_t n) {
  return memalign(align, n);
}
int posix_memalign(void** out, size_t align, size_t n) {
  return (*out = memalign(align, n)) ? 0 : ENOMEM;
}
void* calloc(size_t count, size_t n) {
  return malloc(n && count > SIZE_MAX / n ? SIZE_MAX : count * n);
}
void* realloc(void* p, size_t n) {
  size_t old = malloc_usable_size(p);
  void* q = malloc(n);
  if (p && q) memcpy(q, p, old < n ? old : n);
  return q;
}

int main(void) {
  int inside = 0;
  for (int i = 0; i < 2000; i++) {
    char* p = malloc(1000);
    inside += (uintptr_t)p - (uintptr_t)arena < sizeof arena;
    free(p);
  }
  printf("%d blocks came from the arena\n", inside);
  return 0;
}
