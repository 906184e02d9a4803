// kind: relies on dlopen and dlsym knowing who called them
// build: -Wl,--enable-new-dtags,-rpath,'$ORIGIN'
// exit: 0
// min-bytes: 1000000
// plugin: yes
#define _GNU_SOURCE
#include <dlfcn.h>

#include "tests/programs/common.h"

#ifdef PLUGIN
int plugin_value = 42;

int plugin_finds_itself(void) {
  return dlsym(RTLD_DEFAULT, "plugin_value") == &plugin_value;
}
#else
int main(void) {
  churn(1000);
  REQUIRE(!dlopen("no_such_plugin.so", RTLD_NOW));
  churn_for(0.02);
  say("%s\n", dlerror());
  void* plugin = dlopen("dlopen_search_path.so", RTLD_NOW);
  REQUIRE(plugin && dlopen("$ORIGIN/dlopen_search_path.so", RTLD_NOW) == plugin);
  REQUIRE(((int (*)(void))dlsym(plugin, "plugin_finds_itself"))());
  REQUIRE(!dlerror());
  return 0;
}
#endif
