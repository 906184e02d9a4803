// kind: writes a title over its arguments and environment, as servers do, then starts workers
// build: -pthread
// exit: 0
// min-bytes: 40000000
#define _GNU_SOURCE
#include "tests/programs/common.h"

int main(int argc, char** argv, char** environment) {
  for (int i = 0; i < argc; i++) memset(argv[i], '#', strlen(argv[i]));
  for (char** entry = environment; *entry; entry++) memset(*entry, '#', strlen(*entry));
  clearenv();
  for (int i = 0; i < 40; i++) join(start_thread(churn_a_megabyte, NULL));
  for (int i = 0; i < 10; i++) run_in_child(churn_a_megabyte);
  say("a stray trace: %d\n", access("trace.bin", F_OK) == 0);
  // A child that is given no environment gets none.
  execle("/usr/bin/env", "env", NULL, (char*[]){NULL});
  return 1;
}
