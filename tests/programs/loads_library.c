// Loads a library while another thread works, and unloads it before that thread ends.
// usage: loads_library PATH local|global
// build: -pthread
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/hazards/hooked_calls.h"

static _Atomic int is_done;

static void* work(void* unused) {
  while (!is_done) call_everything(NULL);
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const pthread_t worker = start_thread(work, NULL);
  void* library = dlopen(argv[1], is(argv[2], "global") ? RTLD_LAZY | RTLD_GLOBAL : RTLD_NOW);
  REQUIRE(library != NULL);
  join(start_thread(call_everything, NULL));
  run_in_child(call_everything);
  REQUIRE(dlclose(library) == 0);
  is_done = 1;
  join(worker);
  run_in_child(call_everything);
  say("done\n");
  return 0;
}
