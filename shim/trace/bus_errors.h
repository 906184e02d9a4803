// Touching a mapped trace raises SIGBUS once the file has been cut short, or if its disk is full. The shim
// catches that, and passes every other SIGBUS on as if it were not there.
//
// The kernel kills a thread that faults with the signal blocked. So where the program blocks SIGBUS, the
// shim only notes that, and shows it as blocked.
#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

namespace libstat::bus_errors {

constexpr uint64_t bit_of(int signal) {
  return uint64_t{1} << (signal - 1);
}
inline constexpr uint64_t kBit = bit_of(SIGBUS);

// As rt_sigaction takes it.
struct Action {
  void* handler;
  unsigned long flags;
  void (*restorer)();
  uint64_t mask;
};

// Takes the present action as the program's, and puts the shim's handler in front of it.
void take_over();
// From the first take_over() on.
inline bool is_watching = false;

// The program's action, if `handler` is the shim's.
const Action* action_behind(const void* handler);

// For a thread that is new to the shim, and may have the signal blocked.
void adopt_mask();

// The calling thread's real mask when the program last had SIGBUS in it; nothing if it last had not. The
// kernel restores masks unseen, as a handler returns, so the note holds only while those others are blocked.
inline constinit thread_local std::optional<uint64_t> blocked_with;

inline bool seems_blocked(uint64_t real_mask) {
  return blocked_with && (*blocked_with & ~real_mask) == 0;
}
void note_blocked(uint64_t real_mask);
// Before a jump that restores a mask.
void before_restoring_mask();

// Around an exec or a spawn, which pass on a blocked or ignored signal. `reveal` says if it changed anything.
bool reveal();
void conceal();

}  // namespace libstat::bus_errors
