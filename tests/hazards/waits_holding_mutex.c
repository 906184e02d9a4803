// kind: waits on a condition variable, whose mutex others would need while a hook reads /proc
// build: -pthread
// exit: 0
// min-bytes: 30000000
#define _GNU_SOURCE
#include "tests/hazards/witnesses.h"

int main(void) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  join(start_thread(churn_a_megabyte, NULL));
  long reads = 0;
  for (int i = 0; i < 30; i++) {
    memset(malloc(1000000), 1, 1000000);
    pthread_mutex_lock(&mutex);
    const double until = seconds_on(CLOCK_REALTIME) + 0.005;
    const struct timespec deadline = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};
    const long before = read_count();
    pthread_cond_timedwait(&condition, &mutex, &deadline);
    reads += read_count() - before;
    pthread_mutex_unlock(&mutex);
  }
  say("%ld reads with the mutex held\n", reads);
  return 0;
}
