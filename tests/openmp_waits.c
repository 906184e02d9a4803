// Usage: openmp_waits critical|named|lock|nest_lock|barrier. One thread makes another wait for about 0.3 s.
// The test builds it for each runtime.
#define _GNU_SOURCE
#include <omp.h>
#include <stdatomic.h>

#include "tests/programs/common.h"

static omp_lock_t plain_lock;
static omp_nest_lock_t nest_lock;
static const char* form;
static atomic_int is_held, has_arrived;

static void work(int is_holder) {
  if (!is_holder) return;
  is_held = 1;
  while (!has_arrived) usleep(200);
  usleep(300000);
}

#define TAKE_TURN(is_holder)                        \
  if (is(form, "critical")) {                       \
    _Pragma("omp critical") work(is_holder);        \
  } else if (is(form, "named")) {                   \
    _Pragma("omp critical(tally)") work(is_holder); \
  } else if (is(form, "lock")) {                    \
    omp_set_lock(&plain_lock);                      \
    work(is_holder);                                \
    omp_unset_lock(&plain_lock);                    \
  } else if (is(form, "nest_lock")) {               \
    omp_set_nest_lock(&nest_lock);                  \
    work(is_holder);                                \
    omp_unset_nest_lock(&nest_lock);                \
  } else {                                          \
    work(is_holder);                                \
    _Pragma("omp barrier")                          \
  }

__attribute__((noinline)) static void hold(void) {
  TAKE_TURN(1)
}

__attribute__((noinline)) static void queue_up(void) {
  while (!is_held) usleep(200);
  has_arrived = 1;
  TAKE_TURN(0)
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  form = argv[1];
  omp_init_lock(&plain_lock);
  omp_init_nest_lock(&nest_lock);
#pragma omp parallel num_threads(2)
  (omp_get_thread_num() == 0 ? hold : queue_up)();
  return 0;
}
