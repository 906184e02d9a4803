// Asks the kernel which threads are blocked, so that a wait is planted however loaded the machine is.
#pragma once

#include <fcntl.h>

#include "tests/programs/common.h"

// False for 0, and for a thread that has gone.
static inline int is_asleep(pid_t tid) {
  char path[64];
  char status[256] = "";
  snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
  const int fd = open(path, O_RDONLY);
  if (fd < 0) return 0;
  const ssize_t size = read(fd, status, sizeof status - 1);
  close(fd);
  return size > 0 && strstr(status, ") S ") != NULL;
}

// The thread stores its id just before it blocks.
static inline void wait_until_asleep(const _Atomic pid_t* tid) {
  while (!is_asleep(*tid)) usleep(200);
}
