// kind: expects descriptor 3 to be free, then puts a file of its own on every number
// build: -pthread
// exit: 0
// min-bytes: 2000000
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tests/programs/common.h"

enum { kLimit = 1000 };

static void* work(void* unused) {
  churn_for(0.02);
  join(start_thread(churn_a_megabyte, NULL));
  return unused;
}

int main(void) {
  work(NULL);
  for (int fd = 3; fd < kLimit; fd++) REQUIRE(fcntl(fd, F_GETFD) < 0);

  // The copies share one offset, so a read or a write through any of them shows.
  const int file = memfd_create("ledger", 0);
  REQUIRE(file == 3 && pwrite(file, "precious", 8, 0) == 8);
  for (int fd = 4; fd < kLimit; fd++) REQUIRE(dup(file) == fd);
  work(NULL);
  run_in_child(work);
  struct stat status;
  for (int fd = 3; fd < kLimit; fd++) REQUIRE(lseek(fd, 0, SEEK_CUR) == 0);
  REQUIRE(fstat(file, &status) == 0);
  say("%ld bytes\n", (long)status.st_size);

  closefrom(0);
  work(NULL);
  return open("/dev/null", O_RDONLY);
}
