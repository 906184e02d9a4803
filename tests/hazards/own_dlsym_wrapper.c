// kind: wraps malloc and dlsym itself, so that any symbol lookup allocates and locks
// build: -pthread -rdynamic -O2
// exit: 0
// min-bytes: 2000000

// Each lookup is noted in a heap record under a mutex before it is forwarded. Forwarding is a
// tail call, which keeps RTLD_NEXT relative to the original caller.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void* (*next_dlsym)(void*, const char*);
static void* (*next_malloc)(size_t);
static _Atomic unsigned long tagged;

__attribute__((noinline)) static void note_lookup(void) {
  pthread_mutex_lock(&lock);
  free(calloc(1, 48));
  if (!next_dlsym) next_dlsym = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
  pthread_mutex_unlock(&lock);
}

void* dlsym(void* handle, const char* name) {
  note_lookup();
  return next_dlsym(handle, name);
}

void* malloc(size_t n) {
  if (!next_malloc) next_malloc = dlsym(RTLD_NEXT, "malloc");
  if (n == 1000) tagged++;
  return next_malloc(n);
}

int main(void) {
  for (int i = 0; i < 2000; i++) free(malloc(1000));
  printf("wrapper saw %lu requests\n", (unsigned long)tagged);
  return 0;
}
