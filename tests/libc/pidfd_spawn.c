// Usage: pidfd_spawn COMMAND...
// Starts the command with LD_PRELOAD as its whole environment. It needs glibc 2.39.
#define _GNU_SOURCE
#include "tests/programs/common.h"

int pidfd_spawn(int* pidfd, const char* path, const void* actions, const void* attributes, char** arguments,
                char** variables);

int main(int argc, char** argv) {
  char preload[4096];
  snprintf(preload, sizeof preload, "LD_PRELOAD=%s", getenv("LD_PRELOAD"));
  int pidfd = -1;
  REQUIRE(argc > 1 && pidfd_spawn(&pidfd, argv[1], NULL, NULL, argv + 1, (char*[]){preload, NULL}) == 0);
  siginfo_t child;
  return waitid(P_PIDFD, (id_t)pidfd, &child, WEXITED);
}
