// kind: starts many threads and children after chroot and setuid
// build: -pthread
// exit: 0
// min-bytes: 40000000
#define _GNU_SOURCE
#include <sys/stat.h>

#include "tests/programs/common.h"

static pthread_barrier_t all_started;

static void* work(void* unused) {
  pthread_barrier_wait(&all_started);
  return churn_a_megabyte(unused);
}

int main(void) {
  pthread_t threads[40];
  char jail[] = "jail-XXXXXX";
  REQUIRE(mkdtemp(jail) && chmod(jail, 0777) == 0 && chdir(jail) == 0);
  // Without root these fail, and the change of directory is all that is left.
  if (chroot(".") == 0) REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
  pthread_barrier_init(&all_started, NULL, COUNT_OF(threads));
  for (size_t i = 0; i < COUNT_OF(threads); i++) threads[i] = start_thread(work, NULL);
  for (size_t i = 0; i < COUNT_OF(threads); i++) join(threads[i]);
  for (int i = 0; i < 5; i++) run_in_child(churn_a_megabyte);
  say("a trace in the jail: %d\n", access("trace.bin", F_OK) == 0);
  return 0;
}
