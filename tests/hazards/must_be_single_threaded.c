// kind: calls unshare in a way that the kernel refuses if a second thread exists
// exit: 0
// min-bytes: 2000000

// CLONE_THREAD is the check that CLONE_NEWUSER implies; alone it changes nothing and needs no privilege.
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>

#include "tests/programs/common.h"

int main(void) {
  churn(2000);
  if (unshare(CLONE_THREAD) != 0 && errno == EINVAL) {
    puts("refused: more than one thread");
    return 2;
  }
  puts("single-threaded");
  return 0;
}
