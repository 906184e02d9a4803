// build: -pthread
// Usage: family START ENDING WAIT    allocates 1,500,000 bytes, around a child that allocates 300,000
//        family child ENDING         is that child
//        family exec FORM            allocates 1,000,000 bytes and becomes that child
//        family many COUNT           forks COUNT children that allocate 3000 bytes each
//        family overlap yes|no       forks three children that each hold 10,000,000 bytes, at once or in turn
//        family daemon FILE          leaves a daemon that allocates 300,000 bytes once FILE exists
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/sched.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

static char* child_arguments[] = {NULL, "child", "exit", NULL};
static char child_stack[1 << 18] __attribute__((aligned(16)));

static int be_child(void* ending) {
  churn(300);
  if (is(ending, "exit")) exit(7);
  if (is(ending, "_exit")) _exit(7);
  if (is(ending, "_Exit")) _Exit(7);
  if (is(ending, "quick_exit")) quick_exit(7);
  if (is(ending, "exit_group")) syscall(SYS_exit_group, 7);
  if (is(ending, "abort")) abort();
  if (is(ending, "fault")) *(volatile int*)(strlen(ending) & 8) = 1;
  if (is(ending, "SIGTERM")) kill(getpid(), SIGTERM);
  if (is(ending, "SIGKILL")) kill(getpid(), SIGKILL);
  if (is(ending, "SIGSTOP")) kill(getpid(), SIGSTOP);
  return 7;
}

static int become_child(void* form) {
  char** words = child_arguments;
  if (is(form, "execl")) execl(words[0], words[0], words[1], words[2], NULL);
  if (is(form, "execlp")) execlp(words[0], words[0], words[1], words[2], NULL);
  if (is(form, "execle")) execle(words[0], words[0], words[1], words[2], NULL, environ);
  if (is(form, "execv")) execv(words[0], words);
  if (is(form, "execvp")) execvp(words[0], words);
  if (is(form, "execvpe")) execvpe(words[0], words, environ);
  if (is(form, "execve")) execve(words[0], words, environ);
  if (is(form, "fexecve")) fexecve(open(words[0], O_RDONLY | O_CLOEXEC), words, environ);
  if (is(form, "execveat")) execveat(AT_FDCWD, words[0], words, environ, 0);
  if (is(form, "SYS_execve")) syscall(SYS_execve, words[0], words, environ);
  _exit(127);
}

static void* become_child_from_thread(void* unused) {
  become_child("execv");
  return unused;
}

static pid_t copy_process(const char* how) {
  int terminal;
  struct clone_args arguments = {.exit_signal = SIGCHLD};
  if (is(how, "_Fork")) return _Fork();
  if (is(how, "forkpty")) return forkpty(&terminal, NULL, NULL, NULL);
  if (is(how, "SYS_clone")) return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (is(how, "SYS_clone3")) {
    const long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    // Containers often refuse it.
    if (child >= 0) return (pid_t)child;
  }
  return fork();
}

static pid_t start_child(const char* how, char* ending) {
  char* const stack = child_stack + sizeof child_stack;
  pid_t child = -1;
  if (is(how, "clone")) return clone(be_child, stack, SIGCHLD, ending);
  if (is(how, "clone_vfork")) return clone(become_child, stack, CLONE_VM | CLONE_VFORK | SIGCHLD, "execv");
  if (is(how, "posix_spawn") || is(how, "posix_spawnp")) {
    (is(how, "posix_spawn") ? posix_spawn : posix_spawnp)(&child, child_arguments[0], NULL, NULL,
                                                          child_arguments, environ);
  } else if (is(how, "vfork")) {
    if ((child = vfork()) == 0) become_child("execv");
  } else if ((child = copy_process(how)) == 0) {
    _exit(is(how, "fork_exec") ? become_child("execv") : be_child(ending));
  }
  return child;
}

static void wait_for(pid_t child, const char* how) {
  int status;
  siginfo_t info;
  struct rusage usage;
  if (is(how, "stopped_first")) {
    REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    kill(child, SIGKILL);
  }
  if (is(how, "peek_first")) REQUIRE(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT) == 0);
  if (is(how, "wait")) {
    REQUIRE(wait(NULL) == child);
  } else if (is(how, "wait3")) {
    REQUIRE(wait3(&status, 0, &usage) == child && usage.ru_maxrss > 0);
  } else if (is(how, "wait4")) {
    REQUIRE(wait4(-1, NULL, 0, NULL) == child);
  } else if (is(how, "waitid")) {
    REQUIRE(waitid(P_ALL, 0, &info, WEXITED) == 0 && info.si_pid == child);
  } else if (is(how, "polling")) {
    while (waitpid(child, &status, WNOHANG) == 0) usleep(100);
  } else {
    wait_status_of(child);
  }
}

static void be_parent(const char* start, char* ending, const char* wait) {
  char command[4200];
  snprintf(command, sizeof command, "exec '%s' child %s", child_arguments[0], ending);
  child_arguments[2] = ending;
  void* held = malloc(1000000);
  if (is(start, "system")) {
    REQUIRE(system(command) > 0);
  } else if (is(start, "popen")) {
    REQUIRE(pclose(popen(command, "r")) > 0);
  } else {
    wait_for(start_child(start, ending), wait);
  }
  free(held);
  churn(500);
}

static void* three_blocks(void* unused) {
  churn(3);
  return unused;
}

static void overlap(int at_once) {
  pid_t children[3];
  REQUIRE(malloc(5000000));
  for (int i = 0; i < 3; i++) {
    if ((children[i] = fork()) == 0) {
      REQUIRE(malloc(10000000));
      raise(SIGSTOP);
      exit(0);
    }
    REQUIRE(waitpid(children[i], NULL, WUNTRACED) == children[i]);
    if (!at_once) REQUIRE(kill(children[i], SIGCONT) == 0 && wait_status_of(children[i]) == 0);
  }
  for (int i = 0; at_once && i < 3; i++)
    REQUIRE(kill(children[i], SIGCONT) == 0 && wait_status_of(children[i]) == 0);
}

static void be_daemon(const char* file) {
  REQUIRE(daemon(0, 0) == 0);
  for (int tries = 0; tries < 20000 && access(file, F_OK) != 0; tries++) usleep(1000);
  be_child("exit");
}

int main(int argc, char** argv) {
  REQUIRE(argc > 2);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  child_arguments[0] = argv[0];
  if (is(argv[1], "child")) return be_child(argv[2]);
  if (argc > 3) be_parent(argv[1], argv[2], argv[3]);
  if (is(argv[1], "exec")) {
    churn(600);
    execl("/no/such/program", "missing", NULL);
    churn(400);
    if (is(argv[2], "thread")) join(start_thread(become_child_from_thread, NULL));
    become_child(argv[2]);
  }
  for (long i = is(argv[1], "many") ? atol(argv[2]) : 0; i > 0; i--) run_in_child(three_blocks);
  if (is(argv[1], "overlap")) overlap(is(argv[2], "yes"));
  if (is(argv[1], "daemon")) be_daemon(argv[2]);
  return 0;
}
