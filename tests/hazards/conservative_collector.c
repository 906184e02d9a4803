// kind: runs Boehm's collector, which stops threads inside malloc and scans their stacks
// build: -pthread -lgc
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#define GC_THREADS
#include <gc.h>

#include "tests/programs/common.h"

struct node {
  struct node* next;
  long value;
};

static _Atomic int done;

// The list is reachable only from this thread's stack and registers.
static void* keep_list(void* unused) {
  struct node* list = NULL;
  for (long i = 1; i <= 1000; i++) {
    struct node* node = GC_MALLOC(sizeof *node);
    *node = (struct node){list, i};
    list = node;
  }
  do churn(1000);
  while (!done);
  long sum = 0;
  for (; list; list = list->next) sum += list->value;
  REQUIRE(sum == 500500);
  return unused;
}

int main(void) {
  GC_INIT();
  const pthread_t threads[] = {start_thread(keep_list, NULL), start_thread(keep_list, NULL)};
  for (int round = 0; round < 30; round++) {
    for (int i = 0; i < 2000; i++) memset(GC_MALLOC(sizeof(struct node)), 0xff, sizeof(struct node));
    GC_gcollect();
  }
  done = 1;
  for (size_t i = 0; i < COUNT_OF(threads); i++) join(threads[i]);
  say("both lists survived\n");
  return 0;
}
