// kind: probes the kernel with pointers that it must refuse
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

int main(void) {
  void* volatile nowhere = (void*)8;
  char* arguments[] = {"true", NULL};
  churn(1000);
  REQUIRE(prlimit(0, RLIMIT_NOFILE, nowhere, NULL) == -1 && errno == EFAULT);
  REQUIRE(syscall(SYS_clone3, nowhere, 88) == -1);
  REQUIRE(execve("/bin/true", nowhere, environ) == -1 && errno == EFAULT);
  REQUIRE(execve("/bin/true", arguments, nowhere) == -1 && errno == EFAULT);
  say("all refused\n");
  return 0;
}
