#include "shim/stacks/frame_check.h"

#include "shim/platform/flat_map.h"
#include "shim/trace/readable.h"

namespace libstat {

#ifdef LIBSTAT_FRAME_RULE_REGISTERS

// libgcc's `frame_state` (unwind-dw2.c), an interface that has been frozen since GCC 3.
struct FrameState {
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

struct Rule {
  int32_t offset;
  uint16_t base_register;
  bool is_simple;
};
FlatMap<Rule> rules;  // by return address
uint64_t rules_epoch;

Rule rule_at(uintptr_t address, uint64_t code_epoch) {
  if (code_epoch != rules_epoch || code_epoch % 2 != 0) rules.clear();
  rules_epoch = code_epoch;
  if (const Rule* known = rules.find(address); known != nullptr) return *known;
  FrameState state{};
  const bool is_simple = frame_state_for(address, &state) != nullptr;
  const Rule rule{static_cast<int32_t>(state.cfa_offset), state.cfa_register, is_simple};
  if (Rule* slot = rules.find_or_add(address); slot != nullptr) *slot = rule;
  return rule;
}

}  // namespace

bool leads_somewhere(_Unwind_Context* frame, uint64_t code_epoch) {
  int is_interrupted = 0;
  const uintptr_t next_address = _Unwind_GetIPInfo(frame, &is_interrupted);
  const Rule rule = rule_at(is_interrupted != 0 ? next_address : next_address - 1, code_epoch);
  // Only compilers and libc write expressions.
  if (!rule.is_simple) return true;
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

void reset_frame_checks_after_fork() {
  rules.clear(false);
}

#else

bool leads_somewhere(_Unwind_Context* /*frame*/, uint64_t /*code_epoch*/) {
  return true;
}
void reset_frame_checks_after_fork() {}

#endif

}  // namespace libstat
