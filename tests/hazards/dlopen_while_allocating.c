// kind: loads and unloads a plugin while other threads allocate, and allocates inside it
// build: -pthread
// exit: 0
// min-bytes: 2000000
// plugin: yes
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/programs/common.h"

#ifdef PLUGIN
static _Thread_local char scratch[2000];

__attribute__((constructor, destructor)) static void on_load_and_unload(void) {
  churn(5);
}

int plugin_run(void) {
  churn(10);
  return ++scratch[1000];
}
#else
static _Atomic int done;

static void* allocate(void* unused) {
  while (!done) churn(100);
  return unused;
}

static void* reload(void* path) {
  for (int i = 0; i < 100; i++) {
    void* plugin = dlopen(path, RTLD_LAZY);
    REQUIRE(plugin && ((int (*)(void))dlsym(plugin, "plugin_run"))() != 0 && dlclose(plugin) == 0);
  }
  return NULL;
}

int main(int argc, char** argv) {
  const pthread_t allocating = start_thread(allocate, NULL);
  const pthread_t reloading = start_thread(reload, argv[argc - 1]);
  reload(argv[argc - 1]);
  join(reloading);
  done = 1;
  join(allocating);
  say("unloaded: %d\n", dlopen(argv[argc - 1], RTLD_LAZY | RTLD_NOLOAD) == NULL);
  return 0;
}
#endif
