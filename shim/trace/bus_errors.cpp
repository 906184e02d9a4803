#include "shim/trace/bus_errors.h"

#include <ucontext.h>

#include <cstring>

#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"
#include "shim/trace/views.h"

namespace libstat::bus_errors {
namespace {

using Handler = void (*)(int, siginfo_t*, void*);

// The kernel never blocks the first two, and libc keeps the first real-time signals for itself.
constexpr uint64_t kNeverBlocked =
    kBit | bit_of(SIGKILL) | bit_of(SIGSTOP) | bit_of(32) | bit_of(33) | bit_of(34);

Action programs_action;

long exchange_action(const Action* action, Action* before) {
  return Kernel::call(SYS_rt_sigaction, SIGBUS, action, before, sizeof action->mask);
}

long change_mask(int how, const uint64_t* signals, uint64_t* before) {
  return Kernel::call(SYS_rt_sigprocmask, how, signals, before, sizeof *signals);
}

bool is_default(const Action& action) {
  return action.handler == reinterpret_cast<void*>(SIG_DFL);
}

bool is_ignored(const Action& action) {
  return action.handler == reinterpret_cast<void*>(SIG_IGN);
}

// The kernel lets a thread queue any details under its own id, whether for itself or for its process.
bool send_again(siginfo_t* info) {
  const long tid = Kernel::call(SYS_gettid);
  return (info->si_code == SI_TKILL ? Kernel::call(SYS_rt_tgsigqueueinfo, current_pid(), tid, SIGBUS, info)
                                    : Kernel::call(SYS_rt_sigqueueinfo, tid, SIGBUS, info)) == 0;
}

// Does what the kernel would have done, short of calling the program's handler, which it returns.
Handler deliver(siginfo_t* info, sigset_t& interrupted_mask) {
  // The other kind of hardware report comes at any time, as a sent signal does.
  const bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
  if (is_fault && trace::is_in_view(info->si_addr) && trace::abandon()) return nullptr;
  uint64_t mask = 0;
  std::memcpy(&mask, &interrupted_mask, sizeof mask);
  const Action action = programs_action;
  const bool has_handler = !is_default(action) && !is_ignored(action);
  // If the mask to return to has it, then sigsuspend or its like has let the signal in.
  const bool is_blocked = (mask & kBit) == 0 && seems_blocked(mask);
  if (is_blocked || (is_fault && !has_handler)) {
    // Blocked in earnest, a sent signal stays pending, and a fault that repeats is fatal.
    mask |= kBit;
    std::memcpy(&interrupted_mask, &mask, sizeof mask);
    if (!is_fault && change_mask(SIG_BLOCK, &kBit, nullptr) == 0) send_again(info);
    return nullptr;
  }
  // A sandbox may forbid both calls, and the signal was meant to kill.
  if (is_default(action) && (exchange_action(&action, nullptr) != 0 || !send_again(info))) __builtin_trap();
  if (!has_handler) return nullptr;
  if ((action.flags & SA_RESETHAND) != 0) store(programs_action.handler, reinterpret_cast<void*>(SIG_DFL));
  return reinterpret_cast<Handler>(action.handler);
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  // A tail call, so that a crash handler finds no frame of ours.
  if (const Handler handler = deliver(info, static_cast<ucontext_t*>(context)->uc_sigmask);
      handler != nullptr)
    handler(signal, info, context);
}

}  // namespace

void take_over() {
  Action action{};
  if (exchange_action(nullptr, &action) != 0 || action_behind(action.handler) != nullptr) return;
  programs_action = action;
  if (is_default(action) || is_ignored(action))
    action = {nullptr, SA_RESTART | SA_ONSTACK | arch::kRestorerFlag, arch::kSignalRestorer, 0};
  action.handler = reinterpret_cast<void*>(on_bus_error);
  action.flags = (action.flags | SA_SIGINFO) & ~static_cast<unsigned long>(SA_RESETHAND);
  if (exchange_action(&action, nullptr) == 0) is_watching = true;
}

const Action* action_behind(const void* handler) {
  return handler == reinterpret_cast<void*>(on_bus_error) ? &programs_action : nullptr;
}

void note_blocked(uint64_t real_mask) {
  blocked_with = real_mask & ~kNeverBlocked;
}

void before_restoring_mask() {
  // Unless nearly all signals were blocked with it, the restored mask may not show whether the note still
  // holds. Taking SIGBUS for unblocked is the error that kills nothing.
  if (blocked_with && (*blocked_with & bit_of(SIGSEGV)) == 0) blocked_with.reset();
}

void adopt_mask() {
  uint64_t mask = 0;
  if (!is_watching || change_mask(SIG_BLOCK, nullptr, &mask) != 0 || (mask & kBit) == 0) return;
  note_blocked(mask);
  change_mask(SIG_UNBLOCK, &kBit, nullptr);
}

bool reveal() {
  uint64_t mask = 0;
  const bool is_blocked = blocked_with && change_mask(SIG_BLOCK, nullptr, &mask) == 0 && seems_blocked(mask);
  if (is_blocked) change_mask(SIG_BLOCK, &kBit, nullptr);
  Action present{};
  const bool is_ignoring = is_ignored(programs_action) && exchange_action(nullptr, &present) == 0 &&
                           action_behind(present.handler) != nullptr;
  if (is_ignoring) exchange_action(&programs_action, nullptr);
  return is_blocked || is_ignoring;
}

void conceal() {
  if (is_ignored(programs_action)) take_over();
  adopt_mask();
}

}  // namespace libstat::bus_errors
