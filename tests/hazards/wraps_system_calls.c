// kind: defines libc functions of its own, which allocate, and counts the calls that reach them
// build: -pthread -rdynamic
// exit: 0
// min-bytes: 2000000
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

static _Atomic int calls;

static long noted(long result) {
  calls++;
  churn(1);
  return result;
}

int open(const char* path, int flags, ...) {
  return (int)noted(syscall(SYS_openat, AT_FDCWD, path, flags, 0600));
}

ssize_t read(int fd, void* buffer, size_t size) {
  return noted(syscall(SYS_read, fd, buffer, size));
}

int close(int fd) {
  return (int)noted(syscall(SYS_close, fd));
}

void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  return (void*)noted(syscall(SYS_mmap, address, size, protection, flags, fd, offset));
}

// As a test harness that freezes time has it.
int clock_gettime(clockid_t clock, struct timespec* time) {
  *time = (struct timespec){clock, 0};
  return (int)noted(0);
}

char* getenv(const char* name) {
  return (char*)noted(name[0] & 0);
}

int main(void) {
  const int before = calls;
  churn(200000);
  join(start_thread(churn_a_megabyte, NULL));
  run_in_child(churn_a_megabyte);
  say("%d calls\n", calls - before);
  return 0;
}
