// Usage: plugin_host local|deepbind|namespace PLUGIN SCENARIO
// A C program that loads a plugin and calls its run_scenario.
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/programs/common.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  void* plugin = is(argv[1], "namespace")
                     ? dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW)
                     : dlopen(argv[2], RTLD_LAZY | (is(argv[1], "deepbind") ? RTLD_DEEPBIND : 0));
  REQUIRE(plugin);
  ((void (*)(const char*))dlsym(plugin, "run_scenario"))(argv[3]);
  return 0;
}
