// kind: threads with the minimum stack size that allocate from under a 4 KiB frame
// build: -pthread -Wl,-z,now
// exit: 0
// min-bytes: 1600000
#include <limits.h>

#include "tests/programs/common.h"

static void* body(void* arg) {
  volatile char line[4096];
  for (int i = 0; i < 4096; i++) line[i] = 1;
  churn(100);
  return (char*)arg + line[7];
}

int main(void) {
  pthread_attr_t attr;
  pthread_t t[16];
  long done = 0;
  pthread_attr_init(&attr);
  if (pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN)) return 1;
  for (int i = 0; i < 16; i++)
    if (pthread_create(&t[i], &attr, body, NULL)) return 2;
  for (int i = 0; i < 16; i++) {
    void* r;
    pthread_join(t[i], &r);
    done += (long)r;
  }
  printf("%ld small threads finished\n", done);
  return 0;
}
