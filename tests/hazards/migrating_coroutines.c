// kind: resumes each coroutine on a new thread, after the last one has ended
// build: -pthread
// exit: 0
// min-bytes: 20000000
#define _GNU_SOURCE
#include <ucontext.h>

#include "tests/programs/common.h"

enum { kCoroutines = 4, kRounds = 25 };

static struct coroutine {
  ucontext_t own, host;
  char stack[1 << 16];
} coroutines[kCoroutines];

static void body(int index) {
  struct coroutine* self = &coroutines[index];
  for (;;) {
    void* carried = malloc(100000);
    churn(100);
    swapcontext(&self->own, &self->host);
    free(carried);
  }
}

static void* resume(void* argument) {
  struct coroutine* coroutine = argument;
  swapcontext(&coroutine->host, &coroutine->own);
  return NULL;
}

static void prepare(int index) {
  struct coroutine* coroutine = &coroutines[index];
  getcontext(&coroutine->own);
  coroutine->own.uc_stack = (stack_t){.ss_sp = coroutine->stack, .ss_size = sizeof coroutine->stack};
  makecontext(&coroutine->own, (void (*)(void))body, 1, index);
}

int main(void) {
  for (int i = 0; i < kCoroutines; i++) prepare(i);
  for (int round = 0; round < kRounds; round++) {
    pthread_t threads[kCoroutines];
    for (int i = 0; i < kCoroutines; i++) threads[i] = start_thread(resume, &coroutines[i]);
    for (int i = 0; i < kCoroutines; i++) join(threads[i]);
  }
  say("%d rounds\n", kRounds);
  return 0;
}
