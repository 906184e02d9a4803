// kind: keeps making calls that could each be its last with access to /proc or the trace
// cases: raise kill limit user root exec
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include "tests/hazards/hooked_calls.h"
#include "tests/hazards/witnesses.h"

enum { kCalls = 4000, kCallsForEachRead = 8, kNobody = 65534 };

static void on_signal(int number) {
  (void)number;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const char* call = argv[1];
  const uid_t user = geteuid();
  const uid_t other = user == 0 ? kNobody : user;
  signal(SIGTERM, on_signal);
  churn(1000);
  const long before = read_count();
  for (int i = 0; i < kCalls; i++) {
    if (is(call, "raise")) raise(SIGTERM);
    if (is(call, "kill")) kill(getpid(), SIGTERM);
    if (is(call, "limit")) REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    if (is(call, "user")) REQUIRE(seteuid(other) == 0 && seteuid(user) == 0);
    if (is(call, "root")) REQUIRE(chroot("") == -1 && unshare(0) == 0);
    if (is(call, "exec")) call_exec();
  }
  const long reads = read_count() - before;
  if (reads > kCalls / kCallsForEachRead) say("%ld reads in %d calls\n", reads, kCalls);
  return 0;
}
