// Usage: service_manager COMMAND...
#include "tests/hazards/seccomp_rules.h"

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  confine_as_service();
  return execvp(argv[1], argv + 1);
}
