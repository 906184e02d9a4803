// kind: two million small allocations on four threads, with leftovers freed by another thread
// build: -pthread
// exit: 0
// min-bytes: 64000000
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, SLOTS = 1024, ROUNDS = 500000 };
static void* slots[THREADS][SLOTS];

static void* storm(void* arg) {
  void** mine = arg;
  for (int i = 0; i < ROUNDS; i++) {
    free(mine[i % SLOTS]);
    mine[i % SLOTS] = malloc(i % 2 ? 24 : 40);
  }
  return NULL;
}

int main(void) {
  pthread_t t[THREADS];
  int left = 0;
  for (int i = 0; i < THREADS; i++)
    if (pthread_create(&t[i], NULL, storm, slots[i])) return 1;
  for (int i = 0; i < THREADS; i++) {
    pthread_join(t[i], NULL);
    for (int k = 0; k < SLOTS; k++) {
      left += slots[i][k] != NULL;
      free(slots[i][k]);
    }
  }
  printf("%d leftovers freed\n", left);
  return 0;
}
