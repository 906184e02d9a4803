// build: -lmimalloc
// Usage: launched_on_mimalloc plain|own|PLUGIN
// Allocates by standard calls, by mimalloc's own, or in a C++ plugin.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mimalloc.h>

#include "tests/programs/common.h"

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "plain")) {
    free(reallocarray(strdup("text"), 1000, 1000));
  } else if (is(argv[1], "own")) {
    mi_free(mi_malloc(1000));
  } else {
    REQUIRE(dlopen(argv[1], RTLD_NOW));
  }
  return 0;
}
