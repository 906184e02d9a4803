// The program's view of SIGBUS, which must not show that the shim handles it: see trace/bus_errors.h.
#include <csignal>
#include <cstring>

#include "shim/hooks/system_call.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/readable.h"

namespace libstat {
namespace {

using bus_errors::Action;
using bus_errors::kBit;

// The signals whose handlers were meant to run with SIGBUS blocked.
uint64_t handlers_blocking_bus;

// It has signals of its own, but shares our notes with its parent.
bool is_vfork_child() {
  if (current_thread() == nullptr) return false;
  const int32_t pid = current_pid();
  return pid > 0 && pid != trace::identity.pid;
}

// The kernel's mask is the first word of libc's.
uint64_t& mask_word(sigset_t& signals) {
  return *reinterpret_cast<uint64_t*>(&signals);
}
uint64_t& mask_word(struct sigaction& action) {
  return mask_word(action.sa_mask);
}
uint64_t& mask_word(Action& action) {
  return action.mask;
}

void show_programs_action(Action& action) {
  if (const Action* hidden = bus_errors::action_behind(action.handler); hidden != nullptr) action = *hidden;
}

void show_programs_action(struct sigaction& action) {
  const Action* hidden = bus_errors::action_behind(reinterpret_cast<void*>(action.sa_handler));
  if (hidden == nullptr) return;
  action.sa_handler = reinterpret_cast<sighandler_t>(hidden->handler);
  action.sa_flags = static_cast<int>(hidden->flags);
  action.sa_restorer = hidden->restorer;
  mask_word(action) = hidden->mask;
}

void after_new_action(int signal, bool blocks_bus) {
  const uint64_t bit = bus_errors::bit_of(signal);
  const bool changes_note = blocks_bus != ((load(handlers_blocking_bus) & bit) != 0);
  if ((!changes_note && signal != SIGBUS) || is_vfork_child()) return;
  blocks_bus ? set_bits(handlers_blocking_bus, bit) : clear_bits(handlers_blocking_bus, bit);
  if (signal == SIGBUS && current_thread() != nullptr) with_stack_room([] { bus_errors::take_over(); });
}

// Apart, so that other calls need no stack for the copy.
template <class Layout, class Call>
[[gnu::noinline]] long call_without_bus(const Layout& given, Call call) {
  Layout action = given;
  mask_word(action) &= ~kBit;
  return call(&action);
}

// `Layout` is libc's or the kernel's.
template <class Layout, class Call>
long change_action(int signal, const Layout* action, Layout* before, Call call) {
  if (!bus_errors::is_watching) return call(action);
  const bool blocks_bus = signal != SIGBUS && is_readable(action, sizeof *action) &&
                          (mask_word(const_cast<Layout&>(*action)) & kBit) != 0;
  const long result = blocks_bus ? call_without_bus(*action, call) : call(action);
  if (result != 0) return result;
  if (before != nullptr) {
    show_programs_action(*before);
    if ((load(handlers_blocking_bus) & bus_errors::bit_of(signal)) != 0) mask_word(*before) |= kBit;
  }
  if (action != nullptr) after_new_action(signal, blocks_bus);
  return 0;
}

sighandler_t change_handler(Symbol symbol, int signal, sighandler_t handler) {
  const sighandler_t before =
      reinterpret_cast<sighandler_t (*)(int, sighandler_t)>(next_address(symbol))(signal, handler);
  if (!bus_errors::is_watching || before == SIG_ERR) return before;
  const Action* hidden = bus_errors::action_behind(reinterpret_cast<void*>(before));
  const sighandler_t shown = hidden == nullptr ? before : reinterpret_cast<sighandler_t>(hidden->handler);
  after_new_action(signal, false);
  return shown;
}

// `call` takes the new mask and the place for the old one, and returns 0 on success.
template <class Call>
long change_mask(int how, const sigset_t* signals, sigset_t* before, Call call) {
  if (!bus_errors::is_watching || (signals != nullptr && !is_readable(signals, sizeof(uint64_t))))
    return call(signals, before);
  uint64_t wanted = 0;
  if (signals != nullptr) std::memcpy(&wanted, signals, sizeof wanted);
  const bool blocks_bus = (wanted & kBit) != 0 && how != SIG_UNBLOCK;
  const std::optional<uint64_t> noted = bus_errors::blocked_with;
  if ((!blocks_bus && !noted) || (signals != nullptr && is_vfork_child())) return call(signals, before);

  const bool unblocks_bus = signals != nullptr && !blocks_bus && (how == SIG_SETMASK || (wanted & kBit) != 0);
  // Noted first, since a signal may arrive as the call returns.
  if (blocks_bus) bus_errors::note_blocked(wanted);
  if (unblocks_bus) bus_errors::blocked_with.reset();
  // The kernel has read the new mask by the time it writes the old one, so one buffer serves both.
  sigset_t buffer{};
  mask_word(buffer) = blocks_bus ? wanted & ~kBit : wanted;
  if (before == nullptr) before = &buffer;
  const long result = call(signals == nullptr ? nullptr : &buffer, before);
  bus_errors::blocked_with = noted;
  if (result != 0) return result;

  const uint64_t old_mask = mask_word(*before);
  const bool was_blocked = bus_errors::seems_blocked(old_mask);
  if (was_blocked) mask_word(*before) |= kBit;
  bus_errors::blocked_with.reset();
  if (blocks_bus || (was_blocked && !unblocks_bus)) {
    const bool replaces = signals != nullptr && how == SIG_SETMASK;
    bus_errors::note_blocked(replaces ? wanted : how == SIG_UNBLOCK ? old_mask & ~wanted : old_mask | wanted);
  }
  return 0;
}

}  // namespace

LIBSTAT_HOOK(int, sigaction, (int signal, const struct sigaction* action, struct sigaction* before)) {
  return static_cast<int>(change_action(signal, action, before, [=](const struct sigaction* passed) {
    return LIBSTAT_NEXT(sigaction)(signal, passed, before);
  }));
}

#define LIBSTAT_HANDLER_HOOK(name)                                       \
  LIBSTAT_HOOK(sighandler_t, name, (int signal, sighandler_t handler)) { \
    return change_handler(Symbol::name, signal, handler);                \
  }
LIBSTAT_HANDLER_CALLS(LIBSTAT_HANDLER_HOOK)

LIBSTAT_LIBC_HOOK(sighandler_t, signal, (int signal, sighandler_t handler)) {
  return change_handler(Symbol::signal, signal, handler);
}

#define LIBSTAT_MASK_HOOK(name)                                                                            \
  LIBSTAT_HOOK(int, name, (int how, const sigset_t* signals, sigset_t* before)) {                          \
    return static_cast<int>(change_mask(how, signals, before, [=](const sigset_t* passed, sigset_t* old) { \
      return LIBSTAT_NEXT(name)(how, passed, old);                                                         \
    }));                                                                                                   \
  }
LIBSTAT_MASK_HOOK(sigprocmask)
LIBSTAT_MASK_HOOK(pthread_sigmask)

long watch_signal_call(const SystemCall& call) {
  const auto& [first, given, before, size, e, f] = call.arguments;
  const auto call_with = [&call](const void* passed, const void* old) {
    SystemCall changed = call;
    changed.arguments[1] = reinterpret_cast<long>(passed);
    changed.arguments[2] = reinterpret_cast<long>(old);
    return changed();
  };
  if (call.number == SYS_rt_sigprocmask) {
    return change_mask(static_cast<int>(first), reinterpret_cast<const sigset_t*>(given),
                       reinterpret_cast<sigset_t*>(before), call_with);
  }
  auto* old_action = reinterpret_cast<Action*>(before);
  return change_action(static_cast<int>(first), reinterpret_cast<const Action*>(given), old_action,
                       [&](const Action* passed) { return call_with(passed, old_action); });
}

LIBSTAT_COMMON_WORD(signal);

}  // namespace libstat
