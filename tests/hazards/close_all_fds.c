// kind: closes every inherited descriptor, then reuses the numbers for its own files
// exit: 0
// min-bytes: 4000000

// The new files are never written, so they must stay empty. Standard error is closed last.
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/programs/common.h"

int main(void) {
  int fds[16];
  churn(2000);
  closefrom(3);
  for (int i = 0; i < 16; i++)
    if ((fds[i] = memfd_create("ledger", 0)) < 0) return 1;
  for (int i = 0; i < 20000; i++) free(malloc(100));
  usleep(50000);
  int touched = 0;
  for (int i = 0; i < 16; i++) {
    struct stat st;
    touched += fstat(fds[i], &st) != 0 || st.st_size != 0;
  }
  printf("descriptors %d to %d, %d modified\n", fds[0], fds[15], touched);
  fclose(stderr);
  return touched ? 2 : 0;
}
