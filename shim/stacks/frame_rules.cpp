#include "shim/stacks/frame_rules.h"

#include <algorithm>
#include <bit>

#include "shim/platform/elf.h"
#include "shim/platform/hash.h"
#include "shim/stacks/cache.h"
#include "shim/stacks/unwind_tables.h"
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

constexpr long kWordBytes = sizeof(uintptr_t);
constexpr uintptr_t kSmallestPageBytes = 4096;
constexpr uint64_t kOddMultiplier = 0x9e37'79b9'7f4a'7c15;

// The three after `unknown` are plain: the return address is in the frame's last word.
enum class Shape : uint32_t {
  unknown,
  by_stack_pointer,
  by_frame_pointer,
  guessed,
  outermost,
  realigned,
  unusual,
  expression
};

// A frame ends at `end_bytes` from a register.
class Rule {
 public:
  static constexpr long kMaxEndWords = (1 << 19) - 1, kMaxSavedWords = 31;
  static constexpr unsigned kNoRegister = 31;

  explicit Rule(uint32_t bits) : bits_(bits) {}
  Rule(Shape shape, unsigned base_register, long saved_bytes, long end_bytes)
      : bits_(static_cast<uint32_t>(shape) | base_register << kRegisterShift |
              static_cast<uint32_t>(saved_bytes) |
              static_cast<uint32_t>(end_bytes / kWordBytes) << kEndShift) {}

  [[nodiscard]] uint32_t bits() const { return bits_; }
  [[nodiscard]] Shape shape() const { return static_cast<Shape>(bits_ % kWordBytes); }
  [[nodiscard]] unsigned base_register() const { return bits_ >> kRegisterShift & kNoRegister; }
  // From the caller's frame pointer to the end; 0 if it is still in its register. In a realigned frame, from
  // the word that holds the end to the frame pointer.
  [[nodiscard]] uintptr_t saved_bytes() const { return bits_ & kMaxSavedWords * kWordBytes; }
  [[nodiscard]] uintptr_t end_bytes() const { return uintptr_t{bits_ >> kEndShift} * kWordBytes; }

 private:
  // Packed by hand, since the walk reads one for every frame.
  static constexpr unsigned kRegisterShift = 8, kEndShift = 13;
  uint32_t bits_;
};
LIBSTAT_BUFFER constinit Cache<32> rules;

uint64_t rule_key(uintptr_t next_address, uint64_t epoch_hash) {
  return (next_address ^ epoch_hash) * kOddMultiplier;
}

bool is_plain(Rule rule) {
  return rule.shape() != Shape::unknown && rule.shape() < Shape::outermost;
}

bool is_words(long bytes, long most_words) {
  return bytes >= 0 && bytes % kWordBytes == 0 && bytes / kWordBytes <= most_words;
}

// Code that was built without tables often keeps a frame pointer. It is a guess, so `auto` does without it.
Rule rule_for_last_frame(uintptr_t address) {
  const bool may_guess = trace::identity.stack_mode != format::StackMode::automatic &&
                         unwind_table_of(address).empty() &&
                         LoadedObject::containing(reinterpret_cast<void*>(address));
  return {may_guess ? Shape::guessed : Shape::outermost, arch::kFramePointerColumn, 2 * kWordBytes,
          2 * kWordBytes};
}

// Where GCC realigns the stack, it keeps the frame's end a few words below the frame pointer. Its table then
// has DW_CFA_def_cfa_expression of three bytes: DW_OP_breg6, a negative offset, and DW_OP_deref.
Rule rule_for_expression(uintptr_t address) {
  constexpr uint8_t kStart[] = {0x0f, 3, 0x76};
  constexpr uint8_t kDereference = 0x06;
  constexpr long kOneByteOffsets = 128;
  const auto table = unwind_table_of(address);
  const auto found = std::search(table.begin(), table.end(), std::begin(kStart), std::end(kStart));
  const auto rest = found == table.end() ? found : found + sizeof kStart;
  const long below_bytes = table.end() - rest >= 2 && rest[1] == kDereference ? kOneByteOffsets - rest[0] : 0;
  if (below_bytes == 0 || !is_words(below_bytes, kOneByteOffsets / 2 / kWordBytes))
    return {Shape::expression, 0, 0, 0};
  return {Shape::realigned, arch::kFramePointerColumn, below_bytes, 0};
}

Rule read_rule(uintptr_t next_address) {
  FrameState state{};
  if (frame_state_for(next_address - 1, &state) == nullptr) return rule_for_expression(next_address - 1);
  const char return_kind = state.register_kinds[arch::kReturnAddressColumn];
  if (return_kind >= FrameState::kFirstUndefined) return rule_for_last_frame(next_address - 1);
  if (!is_words(state.cfa_offset, Rule::kMaxEndWords)) return Rule{Shape::unusual, Rule::kNoRegister, 0, 0};

  const char frame_pointer_kind = state.register_kinds[arch::kFramePointerColumn];
  const long saved_bytes =
      frame_pointer_kind == FrameState::kUnsaved ? 0 : -state.register_rules[arch::kFramePointerColumn];
  const bool is_simple =
      return_kind == FrameState::kSavedAtOffset &&
      state.register_rules[arch::kReturnAddressColumn] == -kWordBytes &&
      state.register_kinds[arch::kStackPointerColumn] == FrameState::kUnsaved &&
      (frame_pointer_kind == FrameState::kUnsaved ||
       (frame_pointer_kind == FrameState::kSavedAtOffset && is_words(saved_bytes, Rule::kMaxSavedWords))) &&
      state.cfa_offset >=
          (state.cfa_register == arch::kStackPointerColumn ? std::max(kWordBytes, saved_bytes) : 0);
  const Shape shape = !is_simple                                        ? Shape::unusual
                      : state.cfa_register == arch::kStackPointerColumn ? Shape::by_stack_pointer
                      : state.cfa_register == arch::kFramePointerColumn ? Shape::by_frame_pointer
                                                                        : Shape::unusual;
  return Rule{shape, std::min<unsigned>(state.cfa_register, Rule::kNoRegister), is_simple ? saved_bytes : 0,
              state.cfa_offset};
}

Rule learn_rule(uintptr_t next_address, uint64_t epoch_hash) {
  const uint64_t key = rule_key(next_address, epoch_hash);
  if (const uint32_t known = rules.table().find(key); known != 0) return Rule(known);
  const Rule rule = read_rule(next_address);
  rules.insert(key, rule.bits());
  return rule;
}

// Where a walk is, and what it has seen.
struct Cursor {
  arch::Frame frame;
  uint64_t hash;
  size_t depth;
};

[[gnu::always_inline]] inline uintptr_t end_of(const arch::Frame& frame, Rule rule) {
  return (rule.shape() == Shape::by_stack_pointer ? frame.stack_pointer : frame.frame_pointer) +
         rule.end_bytes();
}

// The lowest word of the frame that a step reads.
[[gnu::always_inline]] inline uintptr_t first_word(uintptr_t end, Rule rule) {
  return end - std::max<uintptr_t>(kWordBytes, rule.saved_bytes());
}

[[gnu::always_inline]] inline uint64_t fold(uint64_t hash, uintptr_t address) {
  constexpr int kRotation = 29;
  return (std::rotl(hash, kRotation) ^ address) * kOddMultiplier;
}

// Steps on for as long as frames are plain and end by `readable_end`. Returns the rule that it stopped at.
// The loop makes no call, so that it stays in registers.
[[gnu::always_inline]] inline Rule walk_within(Cursor& cursor, uintptr_t readable_end, auto rule_of) {
  Cursor at = cursor;
  for (;; at.depth++) {
    Rule rule(Shape::outermost, 0, 0, 0);
    if (at.depth < kMaxWalkDepth) [[likely]]
      rule = rule_of(at.depth, at.frame.address);
    uintptr_t end = at.frame.stack_pointer + rule.end_bytes();
    bool may_step = true;
    if (rule.shape() != Shape::by_stack_pointer) [[unlikely]] {
      end = end_of(at.frame, rule);
      may_step =
          is_plain(rule) && end > at.frame.stack_pointer && first_word(end, rule) >= at.frame.stack_pointer;
    }
    if (!may_step || end > readable_end) [[unlikely]] {
      cursor = at;
      return rule;
    }
    at.hash = fold(at.hash, at.frame.address);
    if (rule.saved_bytes() != 0) at.frame.frame_pointer = word_at(end - rule.saved_bytes());
    at.frame.address = word_at(end - kWordBytes);
    at.frame.stack_pointer = end;
  }
}

// The end of a coroutine's or a signal's stack is not known, so the kernel is asked about each new page.
[[gnu::noinline]] bool can_step(const arch::Frame& frame, Rule rule) {
  const uintptr_t end = end_of(frame, rule);
  const uintptr_t first = first_word(end, rule);
  const uintptr_t last = end - kWordBytes;
  return end > frame.stack_pointer && first >= frame.stack_pointer && end % kWordBytes == 0 &&
         is_readable(last, 0) &&
         (first / kSmallestPageBytes == last / kSmallestPageBytes || is_readable(first, 0));
}

[[gnu::noinline]] bool step_realigned(Cursor& cursor, Rule rule) {
  const auto [address, stack_pointer, frame_pointer] = cursor.frame;
  const auto can_read = [low = stack_pointer](uintptr_t word) {
    return word >= low && word % kWordBytes == 0 && is_readable(word, low);
  };
  if (!can_read(frame_pointer) || !can_read(frame_pointer - rule.saved_bytes())) return false;
  const uintptr_t end = word_at(frame_pointer - rule.saved_bytes());
  if (!can_read(end - kWordBytes)) return false;
  cursor = {
      {word_at(end - kWordBytes), end, word_at(frame_pointer)}, fold(cursor.hash, address), cursor.depth + 1};
  return true;
}

// Calls `rule_of(depth, address)` for each frame. Returns their number, or 0 if the walk cannot be finished.
[[gnu::always_inline]] inline size_t walk(const arch::Frame& start, uint64_t& hash, auto rule_of) {
  Cursor cursor{start, hash, 0};
  uintptr_t readable_end = is_on_own_stack(start.stack_pointer)
                               ? local.stack_high
                               : round_up(start.stack_pointer, kSmallestPageBytes);
  for (;;) {
    const Rule rule = walk_within(cursor, readable_end, rule_of);
    if (rule.shape() == Shape::realigned && step_realigned(cursor, rule)) continue;
    if (rule.shape() != Shape::outermost && !is_plain(rule)) return 0;
    if (rule.shape() == Shape::outermost || !can_step(cursor.frame, rule)) break;
    readable_end = round_up(end_of(cursor.frame, rule), kSmallestPageBytes);
  }
  hash = hash_with(cursor.hash, cursor.frame.address);
  return std::min(cursor.depth + 1, kMaxWalkDepth);
}

}  // namespace

bool hash_stack(const arch::Frame& start, uint64_t code_epoch, uint64_t& hash) {
  const auto table = rules.table();
  const uint64_t epoch_hash = hash_with(0, code_epoch);
  return walk(start, hash, [&](size_t /*depth*/, uintptr_t address) {
           return Rule(table.find(rule_key(address, epoch_hash)));
         }) != 0;
}

size_t read_stack(const arch::Frame& start, uint64_t code_epoch, uint64_t& hash,
                  std::span<uintptr_t, kMaxWalkDepth> addresses) {
  const uint64_t epoch_hash = hash_with(0, code_epoch);
  return walk(start, hash, [&](size_t depth, uintptr_t address) {
    return learn_rule(addresses[depth] = address, epoch_hash);
  });
}

bool leads_somewhere(_Unwind_Context* frame, uint64_t code_epoch) {
  int is_interrupted = 0;
  const uintptr_t next_address = _Unwind_GetIPInfo(frame, &is_interrupted);
  const Rule rule =
      learn_rule(is_interrupted != 0 ? next_address + 1 : next_address, hash_with(0, code_epoch));
  // Only compilers and libc write expressions.
  if (rule.shape() == Shape::expression || rule.shape() == Shape::realigned) return true;
  if (rule.shape() == Shape::outermost || rule.shape() == Shape::guessed) return false;
  const uintptr_t stack_pointer = _Unwind_GetCFA(frame);
  const bool from_stack_pointer = rule.base_register() == arch::kStackPointerColumn;
  if (!from_stack_pointer && (arch::kPreservedColumns >> rule.base_register() & 1) == 0) return false;
  const uintptr_t frame_end =
      (from_stack_pointer ? stack_pointer : _Unwind_GetGR(frame, rule.base_register())) + rule.end_bytes();
  // The return address, and the saved frame pointer below it.
  return is_readable(frame_end - sizeof frame_end, stack_pointer) &&
         (from_stack_pointer || is_readable(frame_end - 2 * sizeof frame_end, stack_pointer));
}

#else

bool hash_stack(const arch::Frame& /*start*/, uint64_t /*code_epoch*/, uint64_t& /*hash*/) {
  return false;
}
size_t read_stack(const arch::Frame& /*start*/, uint64_t /*code_epoch*/, uint64_t& /*hash*/,
                  std::span<uintptr_t, kMaxWalkDepth> /*addresses*/) {
  return 0;
}
bool leads_somewhere(_Unwind_Context* /*frame*/, uint64_t /*code_epoch*/) {
  return true;
}

#endif

}  // namespace libstat::frame_rules
