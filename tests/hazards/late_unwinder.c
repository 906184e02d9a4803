// kind: loads GCC's unwinder late, and must get that one and not libunwind's
// build: -pthread
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/programs/common.h"

static void clean_up(void* count) {
  churn(1000);
  ++*(int*)count;
}

static void* leave(void* count) {
  pthread_cleanup_push(clean_up, count);
  pthread_exit(NULL);
  pthread_cleanup_pop(0);
}

int main(void) {
  churn(1000);
  REQUIRE(dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL));
  static const char* const kSymbols[] = {"_Unwind_RaiseException", "_Unwind_Resume", "_Unwind_GetIP",
                                         "backtrace"};
  for (size_t i = 0; i < COUNT_OF(kSymbols); i++) {
    Dl_info owner;
    REQUIRE(dladdr(dlsym(RTLD_DEFAULT, kSymbols[i]), &owner));
    say("%s is in %s\n", kSymbols[i], owner.dli_fname);
  }
  int cleanups = 0;
  join(start_thread(leave, &cleanups));
  say("%d clean-up\n", cleanups);
  return 0;
}
