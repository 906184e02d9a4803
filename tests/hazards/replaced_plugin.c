// kind: loads a second plugin at the address of the first, with the same code but larger frames
// exit: 0
// min-bytes: 3000000
// plugin: yes
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/programs/common.h"

#ifdef PLUGIN
#ifndef FRAME_BYTES
#define FRAME_BYTES 200
#endif

int plugin_run(size_t size) {
  volatile char frame[FRAME_BYTES];
  frame[0] = 1;
  free(malloc(size));
  return frame[0];
}
#else
__attribute__((noinline)) static void use_plugin(const char* stem, const char* suffix, size_t size) {
  char path[4200];
  snprintf(path, sizeof path, "%s%s", stem, suffix);
  void* plugin = dlopen(path, RTLD_NOW);
  REQUIRE(plugin);
  for (int i = 0; i < 10; i++) ((int (*)(size_t))dlsym(plugin, "plugin_run"))(size);
  dlclose(plugin);
}

int main(int argc, char** argv) {
  use_plugin(argv[0], ".so", 100000);
  use_plugin(argv[0], "_successor.so", 200000);
  say("%d plugins ran\n", argc);
  return 0;
}
#endif
