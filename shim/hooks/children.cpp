// Starting children and waiting for them. libc's own fork reaches us through pthread_atfork.
#include "shim/process/children.h"

#include <alloca.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "shim/folding/tenant.h"
#include "shim/hooks/system_call.h"
#include "shim/platform/per_image.h"
#include "shim/platform/proc.h"
#include "shim/process/environment.h"
#include "shim/process/image.h"
#include "shim/start.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/readable.h"

namespace libstat {
namespace {

using format::ChildEvent;
using Strings = char* const*;

// For a call that starts a program, which inherits our signals.
template <class Launch>
auto with_programs_signals(Launch launch) {
  const bool is_revealed = bus_errors::reveal();
  const auto result = launch();
  if (is_revealed) bus_errors::conceal();
  return result;
}

template <class Launch>
int with_run_variable(Strings variables, Launch launch) {
  size_t room = 0;
  as_work([&](Work& /*work*/) {
    room = are_strings_readable(variables) ? environment::room_for_child(variables) : 0;
  });
  if (room != 0)
    variables = environment::for_child(variables, static_cast<char**>(alloca(room * sizeof(char*))));
  return with_programs_signals([&] { return launch(variables); });
}

template <class Exec>
int replace_image(Strings arguments, Strings variables, Exec exec) {
  format::ChildRecord* record = children::note_exec(arguments);
  const int result = with_run_variable(variables, exec);
  children::withdraw(record);
  return result;
}

// The execl family. The list goes on the stack, since a vfork child may not allocate.
int exec_list(int (*exec)(const char*, Strings, Strings), const char* path, char* first, va_list rest,
              bool has_variables) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 1;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counting, char*)) count++;
  va_end(counting);
  auto* arguments = static_cast<char**>(alloca(count * sizeof(char*)));
  arguments[0] = first;
  for (size_t i = 1; i < count; i++) arguments[i] = va_arg(rest, char*);
  return exec(path, arguments, has_variables ? va_arg(rest, Strings) : environ);
}

pid_t pid_behind(int pidfd) {
  char buffer[256];
  format::Text<32> path;
  path << "/proc/self/fdinfo/" << static_cast<uint64_t>(pidfd);
  return static_cast<pid_t>(number_after(read_start(path.c_str(), buffer), "\nPid:"));
}

// pidfd_spawn gives a descriptor in place of the pid.
int spawn(Symbol symbol, pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, Strings arguments, Strings variables) {
  const uint64_t start_ns = current_thread() == nullptr ? 0 : now_ns();
  pid_t own_pid = 0;
  const bool gives_descriptor = symbol == Symbol::pidfd_spawn || symbol == Symbol::pidfd_spawnp;
  if (pid == nullptr && !gives_descriptor) pid = &own_pid;
  const int error = with_run_variable(variables, [&](Strings passed) {
    return reinterpret_cast<decltype(&posix_spawn)>(next_address(symbol))(pid, path, actions, attributes,
                                                                          arguments, passed);
  });
  if (error != 0 || pid == nullptr || current_thread() == nullptr) return error;
  const pid_t child = gives_descriptor ? pid_behind(*pid) : *pid;
  if (child > 0) children::note_start(ChildEvent::spawned, child, start_ns, arguments);
  return error;
}

format::ChildRecord* note_shell(const char* command) {
  if (command == nullptr || current_thread() == nullptr) return nullptr;
  const char* const arguments[] = {"sh", "-c", command, nullptr};
  return are_strings_readable(arguments) ? children::note_start(ChildEvent::shell, 0, now_ns(), arguments)
                                         : nullptr;
}

// So that pclose can say how the shell ended. Past this many, or after a fork, it is not said.
struct OpenPipe {
  FILE* pipe;
  format::ChildRecord* shell;
};
LIBSTAT_PER_IMAGE constinit OpenPipe open_pipes[32]{};

// Returns the time, or 0 if the call will not block.
uint64_t before_waiting(int options) {
  if ((options & WNOHANG) != 0 || current_thread() == nullptr) return 0;
  timeline::before_idling();
  return now_ns();
}

struct CloneRoutine {
  int (*routine)(void*);
  void* argument;
};

int run_cloned(void* state) {
  // The parent's stack is copied with the rest of its memory.
  const CloneRoutine cloned = *static_cast<CloneRoutine*>(state);
  start_fork_child();
  const int status = cloned.routine(cloned.argument);
  image::finish(status);
  return status;
}

}  // namespace

LIBSTAT_HOOK(pid_t, _Fork, ()) {
  return fork_with([] { return LIBSTAT_NEXT(_Fork)(); });
}

LIBSTAT_LIBC_HOOK(int, clone,
                  (int (*routine)(void*), void* stack, int flags, void* argument, pid_t* parent_tid,
                   void* tls, pid_t* child_tid)) {
  const auto real = LIBSTAT_NEXT(clone);
  if ((flags & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS)) == CLONE_VM && current_thread() != nullptr) {
    local.is_shared = true;
    folding::share_records();
  }
  // A child that shares our memory is like a vfork's: it shows when it calls exec.
  if ((flags & (CLONE_VM | CLONE_SETTLS)) != 0 || routine == nullptr)
    return real(routine, stack, flags, argument, parent_tid, tls, child_tid);
  CloneRoutine cloned{routine, argument};
  return fork_with([&] { return real(run_cloned, stack, flags, &cloned, parent_tid, tls, child_tid); });
}

LIBSTAT_HOOK(int, execve, (const char* path, Strings arguments, Strings variables)) {
  return replace_image(arguments, variables,
                       [=](Strings passed) { return LIBSTAT_NEXT(execve)(path, arguments, passed); });
}

LIBSTAT_HOOK(int, execvpe, (const char* name, Strings arguments, Strings variables)) {
  return replace_image(arguments, variables,
                       [=](Strings passed) { return LIBSTAT_NEXT(execvpe)(name, arguments, passed); });
}

LIBSTAT_HOOK(int, fexecve, (int fd, Strings arguments, Strings variables)) {
  return replace_image(arguments, variables,
                       [=](Strings passed) { return LIBSTAT_NEXT(fexecve)(fd, arguments, passed); });
}

LIBSTAT_HOOK(int, execveat,
             (int directory, const char* path, Strings arguments, Strings variables, int flags)) {
  return replace_image(arguments, variables, [=](Strings passed) {
    return LIBSTAT_NEXT(execveat)(directory, path, arguments, passed, flags);
  });
}

LIBSTAT_LIBC_HOOK(int, execv, (const char* path, Strings arguments)) {
  return hook_execve(path, arguments, environ);
}

LIBSTAT_LIBC_HOOK(int, execvp, (const char* name, Strings arguments)) {
  return hook_execvpe(name, arguments, environ);
}

#define LIBSTAT_EXEC_LIST_HOOK(name, exec, has_variables)                                      \
  LIBSTAT_INTEGER_VARARGS LIBSTAT_LIBC_HOOK(int, name, (const char* path, char* first, ...)) { \
    va_list rest;                                                                              \
    va_start(rest, first);                                                                     \
    const int result = exec_list(exec, path, first, rest, has_variables);                      \
    va_end(rest);                                                                              \
    return result;                                                                             \
  }
LIBSTAT_EXEC_LIST_HOOK(execl, hook_execve, false)
LIBSTAT_EXEC_LIST_HOOK(execle, hook_execve, true)
LIBSTAT_EXEC_LIST_HOOK(execlp, hook_execvpe, false)

#define LIBSTAT_SPAWN_HOOK(name)                                                              \
  LIBSTAT_HOOK(int, name,                                                                     \
               (pid_t * pid, const char* path, const posix_spawn_file_actions_t* actions,     \
                const posix_spawnattr_t* attributes, Strings arguments, Strings variables)) { \
    return spawn(Symbol::name, pid, path, actions, attributes, arguments, variables);         \
  }
LIBSTAT_SPAWN_HOOK(posix_spawn)
LIBSTAT_SPAWN_HOOK(posix_spawnp)
LIBSTAT_SPAWN_HOOK(pidfd_spawn)
LIBSTAT_SPAWN_HOOK(pidfd_spawnp)
// Under hidden versions, so that a program that looks for them in an older libc does not find ours.
asm(".symver pidfd_spawn, pidfd_spawn@GLIBC_2.39, remove");
asm(".symver pidfd_spawnp, pidfd_spawnp@GLIBC_2.39, remove");

LIBSTAT_HOOK(int, system, (const char* command)) {
  timeline::before_idling();
  format::ChildRecord* record = note_shell(command);
  const int status = with_programs_signals([=] { return LIBSTAT_NEXT(system)(command); });
  if (status != -1) children::note_end(record, status);
  return status;
}

LIBSTAT_HOOK(FILE*, popen, (const char* command, const char* mode)) {
  format::ChildRecord* record = note_shell(command);
  FILE* pipe = with_programs_signals([=] { return LIBSTAT_NEXT(popen)(command, mode); });
  if (pipe == nullptr && record != nullptr) store(record->header.kind, format::RecordKind::unfinished);
  for (OpenPipe& open : open_pipes) {
    if (pipe == nullptr || !replace(open.pipe, nullptr, pipe)) continue;
    open.shell = record;
    break;
  }
  return pipe;
}

LIBSTAT_HOOK(int, pclose, (FILE * pipe)) {
  timeline::before_idling();
  format::ChildRecord* shell = nullptr;
  for (OpenPipe& open : open_pipes) {
    if (pipe == nullptr || load(open.pipe) != pipe) continue;
    shell = open.shell;
    store(open.pipe, nullptr);
  }
  const int status = LIBSTAT_NEXT(pclose)(pipe);
  if (status != -1) children::note_end(shell, status);
  return status;
}

LIBSTAT_HOOK(pid_t, wait4, (pid_t which, int* status, int options, rusage* usage)) {
  int own_status = 0;
  rusage own_usage;
  if (status == nullptr) status = &own_status;
  if (usage == nullptr) usage = &own_usage;
  const uint64_t start_ns = before_waiting(options);
  const pid_t pid = LIBSTAT_NEXT(wait4)(which, status, options, usage);
  if (pid > 0) children::note_reaped(pid, start_ns, *status, usage);
  return pid;
}

long watch_child_call(const SystemCall& call) {
  const auto& [a, b, c, d, e, f] = call.arguments;
  if (call.number == SYS_wait4) {
    const long pid = call();
    if (pid > 0 && b != 0)
      children::note_reaped(static_cast<pid_t>(pid), 0, *reinterpret_cast<int*>(b),
                            reinterpret_cast<rusage*>(d));
    return pid;
  }
  const size_t first_list = call.number == SYS_execve ? 1 : 2;
  SystemCall passed = call;
  return replace_image(reinterpret_cast<Strings>(call.arguments[first_list]),
                       reinterpret_cast<Strings>(call.arguments[first_list + 1]), [&](Strings variables) {
                         passed.arguments[first_list + 1] = reinterpret_cast<long>(variables);
                         return static_cast<int>(passed());
                       });
}

LIBSTAT_LIBC_HOOK(pid_t, wait, (int* status)) {
  return hook_wait4(-1, status, 0, nullptr);
}

LIBSTAT_LIBC_HOOK(pid_t, waitpid, (pid_t which, int* status, int options)) {
  return hook_wait4(which, status, options, nullptr);
}

LIBSTAT_LIBC_HOOK(pid_t, wait3, (int* status, int options, rusage* usage)) {
  return hook_wait4(-1, status, options, usage);
}

LIBSTAT_HOOK(int, waitid, (idtype_t type, id_t which, siginfo_t* child, int options)) {
  siginfo_t own_child{};
  if (child == nullptr) child = &own_child;
  const uint64_t start_ns = before_waiting(options);
  const int result = LIBSTAT_NEXT(waitid)(type, which, child, options);
  const bool has_ended = result == 0 && child->si_pid != 0 && (options & WNOWAIT) == 0;
  if (has_ended && child->si_code == CLD_EXITED)
    children::note_reaped(child->si_pid, start_ns, W_EXITCODE(child->si_status, 0), nullptr);
  if (has_ended && (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
    children::note_reaped(child->si_pid, start_ns, child->si_status, nullptr);
  return result;
}

LIBSTAT_COMMON_WORD(clone);
LIBSTAT_COMMON_WORD(system);
LIBSTAT_COMMON_WORD(wait);

}  // namespace libstat
