#pragma once

#include <sys/resource.h>

#include "tests/programs/common.h"

// Leaves 2,000,000 bytes live, for a program that is about to end abruptly and without a core.
static inline void load_rows(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  for (int i = 0; i < 200; i++) memset(malloc(10000), i, 10000);
  say("200 rows loaded\n");
}
