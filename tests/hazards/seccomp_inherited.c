// kind: is started under a service manager's filter, which kills on calls that services seldom need
// build: -pthread
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include "tests/hazards/seccomp_rules.h"

int main(int argc, char** argv) {
  if (argc == 1) {
    confine_as_service();
    execl(argv[0], argv[0], "confined", NULL);
  }
  memset(malloc(20000000), 1, 10000000);
  churn_for(0.05);
  join(start_thread(churn_a_megabyte, NULL));
  run_in_child(churn_a_megabyte);
  say("served\n");
  return 0;
}
