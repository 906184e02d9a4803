#include "shim/stacks/frame_rules.h"

#include <utility>

#include "shim/platform/flat_map.h"
#include "shim/trace/readable.h"

namespace libstat::frame_rules {

#ifdef LIBSTAT_FRAME_RULE_REGISTERS

// libgcc's `frame_state` (unwind-dw2.c), an interface that has been frozen since GCC 3.
struct FrameState {
  static constexpr char kUnsaved = 0, kSavedAtOffset = 1, kFirstUndefined = 6;

  void* unused[2];
  long cfa_offset;
  long arguments_bytes;
  long register_rules[LIBSTAT_FRAME_RULE_REGISTERS];
  unsigned short cfa_register;
  unsigned short return_address_column;
  char register_kinds[LIBSTAT_FRAME_RULE_REGISTERS];
};
// Null if the frame's address is given by an expression.
FrameState* frame_state_for(uintptr_t address, FrameState* state) asm("__frame_state_for");

namespace {

constexpr int kWordBytes = sizeof(uintptr_t);

enum class Shape : uint8_t { plain, outermost, unusual, expression };

// A frame ends at `offset` from a register. A plain one has its return address in its last word.
struct Rule {
  int32_t offset;
  int8_t frame_pointer_offset;  // of the caller's, from the end; 0 if it is still in its register
  uint8_t base_register : 6;
  Shape shape : 2;
  uint16_t caller_hint = 0;  // where the last caller's rule was
};
FlatMap<Rule> rules;  // by the address that follows the instruction
uint64_t rules_epoch;

Rule read_rule(uintptr_t next_address) {
  FrameState state{};
  if (frame_state_for(next_address - 1, &state) == nullptr) return Rule{0, 0, 0, Shape::expression};
  const char frame_pointer_kind = state.register_kinds[arch::kFramePointerColumn];
  const long frame_pointer_offset = state.register_rules[arch::kFramePointerColumn];
  const char return_kind = state.register_kinds[arch::kReturnAddressColumn];
  const bool is_plain =
      (state.cfa_register == arch::kStackPointerColumn || state.cfa_register == arch::kFramePointerColumn) &&
      std::in_range<int32_t>(state.cfa_offset) && return_kind == FrameState::kSavedAtOffset &&
      state.register_rules[arch::kReturnAddressColumn] == -kWordBytes &&
      state.register_kinds[arch::kStackPointerColumn] == FrameState::kUnsaved &&
      (frame_pointer_kind == FrameState::kUnsaved ||
       (frame_pointer_kind == FrameState::kSavedAtOffset && frame_pointer_offset < -kWordBytes &&
        frame_pointer_offset >= INT8_MIN));
  return Rule{static_cast<int32_t>(state.cfa_offset), static_cast<int8_t>(frame_pointer_offset),
              static_cast<uint8_t>(std::min<unsigned>(state.cfa_register, 63)),
              is_plain                                     ? Shape::plain
              : return_kind >= FrameState::kFirstUndefined ? Shape::outermost
                                                           : Shape::unusual};
}

// The result lasts until the next call.
[[gnu::noinline]] Rule& learn_rule(uintptr_t next_address) {
  static Rule unkept;
  const Rule rule = read_rule(next_address);
  Rule* slot = rules.find_or_add(next_address);
  return *(slot != nullptr ? slot : &unkept) = rule;
}

}  // namespace

void follow(uint64_t code_epoch) {
  if (code_epoch != rules_epoch || code_epoch % 2 != 0) rules.clear();
  rules_epoch = code_epoch;
}

Outcome walk(arch::Frame start, bool may_learn, Walk& result) {
  auto [address, stack_pointer, frame_pointer] = start;
  const uintptr_t stack_high = local.stack_high;
  const std::span addresses = result.addresses;
  uintptr_t* slot = result.slots;
  uintptr_t frame_pointer_slot = 0;
  static uint16_t first_hint;
  uint16_t* hint = &first_hint;
  for (size_t depth = 0; address != 0 && depth < addresses.size();) {
    Rule* rule = rules.find_from(*hint, address);
    if (rule == nullptr && !may_learn) return Outcome::new_frame;
    if (rule == nullptr) rule = &learn_rule(address);
    hint = &rule->caller_hint;
    addresses[depth] = reinterpret_cast<void*>(address);
    result.depth = ++depth;
    if (rule->shape == Shape::outermost) break;
    if (rule->shape != Shape::plain) return Outcome::unusual_frame;
    const bool from_stack_pointer = rule->base_register == arch::kStackPointerColumn;
    const uintptr_t end = (from_stack_pointer ? stack_pointer : frame_pointer) + rule->offset;
    if (end < stack_pointer + std::max(kWordBytes, -rule->frame_pointer_offset) || end > stack_high)
      return Outcome::unusual_frame;
    // Such a frame may differ in size from one call to the next.
    if (!from_stack_pointer && frame_pointer_slot != 0) *slot++ = frame_pointer_slot;
    if (rule->frame_pointer_offset != 0)
      frame_pointer = word_at(frame_pointer_slot = end + rule->frame_pointer_offset);
    address = word_at(*slot++ = end - kWordBytes);
    stack_pointer = end;
  }
  result.slot_count = slot - result.slots;
  return Outcome::whole;
}

bool leads_somewhere(_Unwind_Context* frame) {
  int is_interrupted = 0;
  const uintptr_t next_address = _Unwind_GetIPInfo(frame, &is_interrupted);
  const uintptr_t key = is_interrupted != 0 ? next_address + 1 : next_address;
  const Rule* known = rules.find(key);
  const Rule rule = known != nullptr ? *known : learn_rule(key);
  // Only compilers and libc write expressions.
  if (rule.shape == Shape::expression) return true;
  const uintptr_t stack_pointer = _Unwind_GetCFA(frame);
  const bool from_stack_pointer = rule.base_register == arch::kStackPointerColumn;
  if (!from_stack_pointer &&
      (rule.base_register >= 32 || (arch::kPreservedColumns >> rule.base_register & 1) == 0))
    return false;
  const uintptr_t frame_end =
      (from_stack_pointer ? stack_pointer : _Unwind_GetGR(frame, rule.base_register)) + rule.offset;
  // The return address, and the saved frame pointer below it.
  return is_readable(frame_end - sizeof frame_end, stack_pointer) &&
         (from_stack_pointer || is_readable(frame_end - 2 * sizeof frame_end, stack_pointer));
}

void reset_after_fork() {
  rules.clear(false);
}

#else

void follow(uint64_t /*code_epoch*/) {}
Outcome walk(arch::Frame /*start*/, bool /*may_learn*/, Walk& /*result*/) {
  return Outcome::unusual_frame;
}
bool leads_somewhere(_Unwind_Context* /*frame*/) {
  return true;
}
void reset_after_fork() {}

#endif

}  // namespace libstat::frame_rules
