// Bringing the shim up. Another library's constructor may allocate before ours has run, so whichever hook
// is called first does this.
#include "shim/start.h"

#include <cstdlib>
#include <utility>

#include "shim/hooks/exports.h"
#include "shim/hooks/next.h"
#include "shim/hooks/redirect.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/elf.h"
#include "shim/platform/libc.h"
#include "shim/platform/own_allocations.h"
#include "shim/platform/pages.h"
#include "shim/platform/rebind.h"
#include "shim/process/environment.h"
#include "shim/process/image.h"
#include "shim/process/threads.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/thread.h"

namespace libstat {
namespace {

enum class State : uint32_t { cold, starting, recording, off };
State state;

bool start_loaded() {
  bind_imports_to_libc();
  fit_exports_to_libc();
  clocks.read = libc::find_clock_reader();
  const bool wanted = getauxval(AT_SECURE) == 0 && is_ahead_of_libc() && is_first_copy_of_shim() &&
                      LoadedObject::executable().symbol("libstat_do_not_record") == nullptr;
  const uint32_t flags = find_allocator();
  complete_allocator_swap();
  if (!wanted || !image::start_loaded(flags, libc::version())) return false;
  const uint64_t start_ns = now_ns();
  redirect_to_hooks();
  local.thread->overhead.profiler_ns += std::min(now_ns() - start_ns, kMillisecond);
  return true;
}

void settle_state(bool recording) {
  if (!recording) {
    trace::process = nullptr;
    local.thread = &unattached_thread;
  }
  store(state, recording ? State::recording : State::off);
}

// Ends the recording if the file is no longer our trace. Other threads may be in a hook, so all that they
// reach stays in place.
bool keeps_trace() {
  const Thread& thread = *local.thread;
  const bool is_intact = thread.record != nullptr ? trace::is_intact(*thread.slot)
                                                  : load(trace::header->start_ns) == trace::seal;
  if (is_intact) return true;
  if (!load(trace::is_abandoned)) trace::abandon();
  store(state, State::off);
  return false;
}

void prepare_fork() {
  // Once here, and not in every child, which would have to fault the symbol tables in again.
  for (const Symbol symbol :
       {Symbol::execve, Symbol::execvpe, Symbol::_exit, Symbol::exit, Symbol::close, Symbol::dup2})
    next_address(symbol);
  for (const Symbol symbol : {Symbol::execv, Symbol::execvp, Symbol::execl}) is_next_libc(symbol);
  image::prepare_fork();
}

// What cannot be done from inside malloc, or before libc is ready.
[[gnu::constructor]] void finish_starting() {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  const int saved_errno = errno;
  const Work work(*thread);
  const OwnAllocations own;
  environment::export_run();
  libc::call_around_fork(prepare_fork, image::finish_fork, start_fork_child);
  // Registered before the program's handlers and the loader's, so it runs after them all.
  libc::call_at_exit([](int status, void* /*unused*/) { image::finish(status); });
  errno = saved_errno;
}

// For an exit that libc calls itself, as err() does, and that no hook sees.
[[gnu::destructor]] void notice_exit() {
  image::begin_exit();
}

}  // namespace

Thread* attach_thread() {
  const State seen = load(state);
  if (seen == State::off || seen == State::starting || local.inside == Inside::shim) return nullptr;
  const InsideScope inside(Inside::shim);
  // libc starts its own threads with signals blocked, and the trace may fault.
  if (local.thread == &unattached_thread && !local.was_adopted) bus_errors::adopt_mask();
  if (seen == State::cold) {
    if (replace(state, State::cold, State::starting)) settle_state(start_loaded());
  } else if (!keeps_trace()) {
    return nullptr;
  } else if (threads::were_wiped()) {
    critical_section([] { settle_state(image::start_forked()); });
  } else if (!std::exchange(local.was_adopted, true)) {
    critical_section([] { threads::adopt(); });
  }
  return local.thread->record != nullptr ? local.thread : nullptr;
}

void start_fork_child() {
  if (load(state) != State::recording) return;
  // Another library's fork handler may have allocated, and so started this image already.
  if (!image::is_forking()) return;
  const InsideScope inside(Inside::shim);
  threads::wipe();
  with_stack_room([] {
    if (keeps_trace()) settle_state(image::start_forked());
  });
}

}  // namespace libstat
