// kind: helpers started with vfork, posix_spawn and popen, one of which fails to exec
// exit: 0
// min-bytes: 4000000

// A vfork child shares the parent's memory, so its _exit must leave the parent's state alone.
#include <spawn.h>

#include "tests/programs/common.h"

extern char** environ;

static int reap(pid_t pid) {
  int st;
  if (pid < 0 || waitpid(pid, &st, 0) != pid || !WIFEXITED(st)) return -1;
  return WEXITSTATUS(st);
}

static int run(const char* path, char** args) {
  pid_t pid = vfork();
  if (pid == 0) {
    execv(path, args);
    _exit(127);
  }
  return reap(pid);
}

int main(void) {
  char* args[] = {"sh", "-c", "exit 6", NULL};
  churn(1000);
  printf("vfork, missing program: %d\n", run("/nonexistent/helper", args));
  churn(1000);
  printf("vfork, shell: %d\n", run("/bin/sh", args));
  churn(1000);
  pid_t pid;
  if (posix_spawn(&pid, "/bin/sh", NULL, NULL, args, environ)) return 1;
  printf("posix_spawn: %d\n", reap(pid));
  char line[64] = "";
  FILE* p = popen("echo piped", "r");
  if (!p || !fgets(line, sizeof line, p)) return 1;
  printf("popen: %d %s", pclose(p), line);
  churn(1000);
  return 0;
}
