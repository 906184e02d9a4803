#include "shim/stacks/recent_stacks.h"

#include <algorithm>

#include "shim/platform/pages.h"
#include "shim/trace/thread.h"

namespace libstat::recent_stacks {
namespace {

constexpr size_t kStackCount = 64;
constexpr size_t kMaxSlots = 64;

struct Stack {
  uint64_t code_epoch;
  uint32_t frame_id;
  uint32_t slot_count;
  uint32_t offsets[kMaxSlots];  // from the base
  uintptr_t words[kMaxSlots];
};

// Apart from the stacks, so that a search touches few pages.
uintptr_t depths[kStackCount];
size_t stored_count;
LIBSTAT_BUFFER Stack stacks[kStackCount];

// 0 on a stack whose end is not known, where it is not safe to read ahead.
uintptr_t depth_of(uintptr_t base) {
  return is_on_own_stack(base) ? local.stack_high - base : 0;
}

}  // namespace

uint32_t find(uintptr_t base, uint64_t code_epoch) {
  const uintptr_t depth = depth_of(base);
  for (size_t i = 0; depth != 0 && i < std::min(stored_count, kStackCount); i++) {
    const Stack& stack = stacks[i];
    if (depths[i] != depth || stack.code_epoch != code_epoch) continue;
    size_t slot = 0;
    while (slot < stack.slot_count && word_at(base + stack.offsets[slot]) == stack.words[slot]) slot++;
    if (slot == stack.slot_count) return stack.frame_id;
  }
  return 0;
}

void remember(uintptr_t base, uint64_t code_epoch, std::span<const uintptr_t> slots, uint32_t frame_id) {
  const uintptr_t depth = depth_of(base);
  // The first few are the unwinder's own, below the base.
  const auto last_own =
      std::find_if(slots.rbegin(), slots.rend(), [&](uintptr_t slot) { return slot < base; });
  slots = {last_own.base(), slots.end()};
  if (slots.empty() || slots.size() > kMaxSlots || depth == 0 || depth > UINT32_MAX) return;

  const size_t index = stored_count++ % kStackCount;
  Stack& stack = stacks[index];
  depths[index] = depth;
  stack.code_epoch = code_epoch;
  stack.frame_id = frame_id;
  stack.slot_count = 0;
  for (const uintptr_t slot : slots) {
    stack.offsets[stack.slot_count] = static_cast<uint32_t>(slot - base);
    stack.words[stack.slot_count++] = word_at(slot);
  }
}

void forget_all() {
  stored_count = 0;
}

}  // namespace libstat::recent_stacks
