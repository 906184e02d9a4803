// kind: frees a block twice, which glibc must still catch
// exit: 134
// min-bytes: 1000000
#define _GNU_SOURCE
#include <sys/resource.h>

#include "tests/programs/common.h"

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  churn(1000);
  void* volatile block = malloc(40);
  free(block);
  free(block);
  return 0;
}
