// Usage: turns abort|kill|crash    three children hold 30 MB in turn, die, and are waited for only at the end
//        turns read|poll           the parent touches its 30 MB only once a child's have gone
//        turns deaf                a child holds off its SIGTERM for a while, where no hook sees it
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

enum { kBytes = 30000000, kPauseMicroseconds = 200000 };

static void* hold(void) {
  return memset(malloc(kBytes), 1, kBytes);
}

// Returns at a byte, or when every writer has gone.
static void wait_on(int fd) {
  char byte;
  REQUIRE(read(fd, &byte, 1) >= 0);
}

static void die_in_turn(const char* way) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    REQUIRE(hold() && write(ends[1], "", 1) == 1);
    if (is(way, "abort")) abort();
    if (is(way, "crash")) __builtin_trap();
    pause();
  }
  close(ends[1]);
  wait_on(ends[0]);
  if (is(way, "kill")) kill(child, SIGKILL);
  wait_on(ends[0]);
  usleep(kPauseMicroseconds);
}

static void fill_after_child(const char* way) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  if (fork() == 0) {
    free(hold());
    usleep(kPauseMicroseconds);
    _exit(0);
  }
  close(ends[1]);
  void* block = malloc(kBytes);
  if (is(way, "read")) wait_on(ends[0]);
  if (is(way, "poll")) poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1);
  memset(block, 1, kBytes);
}

static void kill_deaf_child(void) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, NULL);
  const pid_t child = fork();
  if (child == 0) {
    syscall(SYS_nanosleep, &(struct timespec){0, 1000L * kPauseMicroseconds}, NULL);
    sigprocmask(SIG_UNBLOCK, &term, NULL);
    pause();
  }
  usleep(kPauseMicroseconds / 10);
  kill(child, SIGTERM);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "read") || is(argv[1], "poll")) {
    fill_after_child(argv[1]);
  } else if (is(argv[1], "deaf")) {
    kill_deaf_child();
  } else {
    for (int i = 0; i < 3; i++) die_in_turn(argv[1]);
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
