// Serves each request in a process of its own, which allocates 3 blocks of 1,000 bytes and frees 2.
// usage: forking_server HOW COUNT [PROGRAM]
//   fork, spawn, fork_exec, system   start it so, and wait for it
//   unwaited                         forks, with SIGCHLD ignored
//   twice                            forks a child that forks the real one and leaves
//   failing                          forks, and each exits with 1
//   mixed                            forks; near the end one takes 30 MB, one exits with 3, and one is killed
//   killed                           forks, and kills each at a random moment. Prints bounds of the
//   allocations.
// build: -pthread
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/programs/common.h"

extern char** environ;

static struct { long begun_count, done_count; } * calls;

static void* volatile block;

__attribute__((noreturn)) static void serve(int status) {
  for (int i = 0; i < 3; i++) {
    free(block);
    if (calls != NULL) calls->begun_count++;
    block = malloc(1000);
    if (calls != NULL) calls->done_count++;
  }
  _exit(status);
}

__attribute__((noinline)) static void heavy_request(void) {
  memset(malloc(30000000), 1, 30000000);
}

static void start(const char* how, int left, char** command) {
  pid_t pid = 0;
  if (is(how, "system")) {
    char line[4096];
    snprintf(line, sizeof line, "exec '%s' serve", command[0]);
    REQUIRE(system(line) == 0);
  } else if (is(how, "spawn")) {
    REQUIRE(posix_spawn(&pid, command[0], NULL, NULL, command, environ) == 0);
  } else if ((pid = fork()) == 0) {
    if (is(how, "fork_exec")) execv(command[0], command);
    if (is(how, "twice") && fork() != 0) _exit(0);
    if (is(how, "mixed") && left == 300) heavy_request();
    if (is(how, "mixed") && left == 200) raise(SIGKILL);
    serve(is(how, "failing") ? 1 : is(how, "mixed") && left == 100 ? 3 : 0);
  }
  REQUIRE(pid >= 0);
  if (is(how, "killed")) {
    usleep(rand() % 300);
    kill(pid, SIGKILL);
  }
  if (pid > 0) waitpid(pid, NULL, 0);
}

int main(int argc, char** argv) {
  if (argc == 2) serve(0);
  char* command[] = {argc > 3 ? argv[3] : argv[0], "serve", NULL};
  if (is(argv[1], "unwaited")) signal(SIGCHLD, SIG_IGN);
  if (is(argv[1], "killed"))
    calls = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (int left = atoi(argv[2]); left > 0; left--) {
    // The pipe closes when the last process of the request ends.
    int done[2];
    char byte;
    REQUIRE(pipe(done) == 0);
    start(argv[1], left, command);
    close(done[1]);
    REQUIRE(read(done[0], &byte, 1) == 0);
    close(done[0]);
  }
  if (calls != NULL) say("%ld %ld\n", calls->done_count, calls->begun_count);
  return 0;
}
