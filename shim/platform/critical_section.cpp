#include "shim/platform/critical_section.h"

#include <bit>
#include <csignal>

#include "shim/platform/kernel.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"

namespace libstat {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr size_t kMaxStacks = 64;
// A fault on the trace has to reach its handler.
constexpr uint64_t kBlockedSignals = ~(uint64_t{1} << (SIGBUS - 1));

// Static, since a sandbox may forbid mmap.
LIBSTAT_BUFFER char first_stack[kStackBytes];
LIBSTAT_BUFFER char* stacks[kMaxStacks];
LIBSTAT_PER_IMAGE constinit uint64_t busy_stacks = 0;
constinit thread_local bool is_in_section = false;

// kMaxStacks if all are busy.
size_t take_stack() {
  for (;;) {
    const uint64_t busy = load(busy_stacks);
    const auto index = static_cast<size_t>(std::countr_one(busy));
    if (index == kMaxStacks || replace(busy_stacks, busy, busy | uint64_t{1} << index)) return index;
  }
}

bool run_on_private_stack(void (*function)(const void*), const void* argument) {
  const size_t index = take_stack();
  if (index == kMaxStacks) return false;
  if (index != 0 && stacks[index] == nullptr) stacks[index] = static_cast<char*>(map_sparse(kStackBytes));
  char* const stack = index == 0 && stacks[0] == nullptr ? first_stack : stacks[index];
  if (stack != nullptr) {
    is_in_section = true;
    arch::call_on_stack(argument, function, stack + kStackBytes);
    is_in_section = false;
  }
  // Not a subtraction: a fork's child may have renewed the word meanwhile.
  clear_bits(busy_stacks, uint64_t{1} << index);
  return stack != nullptr;
}

}  // namespace

void avoid_static_stack() {
  stacks[0] = static_cast<char*>(map_sparse(kStackBytes));
}

bool run_critical_section(void (*function)(const void*), const void* argument, bool is_optional) {
  uint64_t mask = 0;
  // Collectors scan from the stack pointer that a signal finds, so none may arrive on a stack of ours.
  if (is_in_section ||
      Kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, &kBlockedSignals, &mask, sizeof mask) != 0) {
    const bool may_run = is_in_section || !is_optional;
    if (may_run) function(argument);
    return may_run;
  }
  const bool has_run = run_on_private_stack(function, argument);
  Kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  return has_run;
}

}  // namespace libstat
