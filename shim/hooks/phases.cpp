// The start of main, and the ways out of a program.
#include <unistd.h>

#include <csignal>
#include <optional>

#include "shim/hooks/next.h"
#include "shim/platform/libc.h"
#include "shim/process/children.h"
#include "shim/process/image.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

using Main = int (*)(int, char**, char**);
Main program_main;

// A leak scan would otherwise find pointers that main left behind, through the gaps in exit's frames.
[[gnu::noinline]] void wipe_dead_stack() {
  volatile uint64_t words[64];
  for (volatile uint64_t& word : words) word = 0;
}

constinit std::optional<int> exit_status;

void begin_exit(int status) {
  exit_status = status;
  image::begin_exit();
  if ((trace::identity.run_flags & format::kScanAtExit) != 0) wipe_dead_stack();
}

int run_main(int count, char** arguments, char** variables) {
  image::enter_main();
  // musl passes the first environment, and a program may expect that to be `environ`, which we replaced.
  const int status = program_main(count, arguments, libc::is_musl() ? environ : variables);
  begin_exit(status);
  return status;
}

// musl has no on_exit, but runs a preload's destructors last. An exit that it calls itself has no known
// status.
[[gnu::destructor]] void finish_on_musl() {
  Thread* thread = libc::is_musl() ? current_thread() : nullptr;
  if (thread != nullptr) exit_status ? image::finish(*exit_status) : timeline::sample_at_exit(*thread);
}

// Nobody may be watching, and then this is the last that is known of its clocks and RSS.
void before_signalling_self(int signal) {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  if (signal == SIGABRT || signal == SIGKILL || signal == SIGTERM || signal == SIGSEGV)
    timeline::offer_farewell(*thread);
  children::note_signal(trace::identity.pid, signal);
}

}  // namespace

LIBSTAT_HOOK(int, __libc_start_main,
             (Main main, int count, char** arguments, void* init, void* fini, void* loader_fini,
              void* stack_end)) {
  program_main = main;
  return LIBSTAT_NEXT(__libc_start_main)(run_main, count, arguments, init, fini, loader_fini, stack_end);
}

LIBSTAT_HOOK(void, exit, (int status)) {
  begin_exit(status);
  LIBSTAT_NEXT(exit)(status);
}

LIBSTAT_HOOK(void, _exit, (int status)) {
  image::finish(status);
  LIBSTAT_NEXT(_exit)(status);
}

LIBSTAT_LIBC_HOOK(void, _Exit, (int status)) {
  hook__exit(status);
}

// These two leave by libc's own _exit, which no hook sees.
LIBSTAT_HOOK(void, quick_exit, (int status)) {
  image::finish(status);
  LIBSTAT_NEXT(quick_exit)(status);
}

LIBSTAT_LIBC_HOOK(int, daemon, (int keep_directory, int keep_files)) {
  image::finish(0);
  const int result = LIBSTAT_NEXT(daemon)(keep_directory, keep_files);
  image::resume();
  return result;
}

#define LIBSTAT_FATAL_HOOK(name)                     \
  LIBSTAT_HOOK(void, name, LIBSTAT_ANY_PARAMETERS) { \
    before_signalling_self(SIGABRT);                 \
    LIBSTAT_NEXT(name)(a, b, c, d, e, f);            \
  }
LIBSTAT_FATAL_CALLS(LIBSTAT_FATAL_HOOK)

LIBSTAT_HOOK(int, raise, (int signal)) {
  before_signalling_self(signal);
  return LIBSTAT_NEXT(raise)(signal);
}

LIBSTAT_HOOK(int, kill, (pid_t pid, int signal)) {
  if (current_thread() != nullptr && pid == trace::identity.pid)
    before_signalling_self(signal);
  else
    children::note_signal(pid, signal);
  return LIBSTAT_NEXT(kill)(pid, signal);
}

LIBSTAT_COMMON_WORD(abort);
LIBSTAT_COMMON_WORD(daemon);
LIBSTAT_COMMON_WORD(kill);
LIBSTAT_COMMON_WORD(raise);

}  // namespace libstat
