// Like libfaketime: through libc, every clock is a day further ahead at each reading.
// plugin: only
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec* now) {
  static time_t ahead_seconds;
  const int result = ((int (*)(clockid_t, struct timespec*))dlsym(RTLD_NEXT, "clock_gettime"))(clock, now);
  now->tv_sec += ahead_seconds += 86400;
  return result;
}
