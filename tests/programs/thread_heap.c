// A second thread fills 40 MB of glibc's heaps for threads.
#include "tests/programs/common.h"

static void* fill(void* unused) {
  for (int i = 0; i < 40000; i++) memset(malloc(1000), 1, 1000);
  return unused;
}

int main(void) {
  join(start_thread(fill, NULL));
  return 0;
}
