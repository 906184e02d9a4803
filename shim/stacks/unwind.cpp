#include "shim/stacks/unwind.h"

#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <csetjmp>

#include "shim/platform/critical_section.h"
#include "shim/platform/elf.h"
#include "shim/platform/pages.h"
#include "shim/stacks/frame_rules.h"
#include "shim/stacks/libunwind.h"
#include "shim/trace/thread.h"

namespace libstat {
namespace {

using frame_rules::Outcome;

constexpr size_t kShimFrames = 16;
constexpr size_t kRoomNeededBytes = 24 << 10;

LIBSTAT_BUFFER void* addresses[kMaxDepth + kShimFrames];
LIBSTAT_BUFFER uintptr_t slots[2 * std::size(addresses)];
constinit frame_rules::Walk walked{addresses, slots, 0, 0};
constinit size_t& depth = walked.depth;
arch::Frame first_frame;
Outcome outcome;
jmp_buf out_of_tables;
uintptr_t shim_start, shim_end;

bool is_shim(void* address) {
  return address_of(address) >= shim_start && address_of(address) < shim_end;
}

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* /*unused*/) {
  const uintptr_t address = _Unwind_GetIP(context);
  if (address == 0) return _URC_END_OF_STACK;
  addresses[depth++] = reinterpret_cast<void*>(address);
  if (is_shim(addresses[depth - 1]) && depth < std::size(addresses)) return _URC_NO_REASON;
  return depth < std::size(addresses) && frame_rules::leads_somewhere(context) ? _URC_NO_REASON
                                                                               : _URC_END_OF_STACK;
}

void walk_and_learn() {
  depth = 0;
  if (_setjmp(out_of_tables) == 0) {
    outcome = frame_rules::walk(first_frame, true, walked);
  } else {
    // libunwind may get further, by the frame pointer.
    outcome =
        trace::identity.stack_mode == format::StackMode::automatic ? Outcome::whole : Outcome::unusual_frame;
  }
}

void walk_with_gcc() {
  if (_setjmp(out_of_tables) == 0) _Unwind_Backtrace(add_frame, nullptr);
}

void walk_with_libunwind() {
  depth = libunwind::backtrace(addresses);
}

bool walk_on_private_stack(void (*walk)()) {
  return critical_section([walk] { walk(); }, true);
}

void walk_generally(bool with_libunwind, bool has_room) {
  void (*const walk)() = with_libunwind ? walk_with_libunwind : walk_with_gcc;
  depth = 0;
  // Switching stacks costs little beside GCC's unwinder, but more than all of libunwind's work.
  if (((with_libunwind && has_room) || !walk_on_private_stack(walk)) && has_room) walk();
}

void prepare(uint64_t code_epoch) {
  if (shim_end == 0) {
    dl_find_object shim;
    _dl_find_object(&shim_end, &shim);
    shim_start = address_of(shim.dlfo_map_start);
    shim_end = address_of(shim.dlfo_map_end);
  }
  frame_rules::follow(code_epoch);
  depth = walked.slot_count = 0;
}

}  // namespace

Unwound unwind(uint64_t code_epoch) {
  const int saved_errno = errno;
  prepare(code_epoch);
  const uintptr_t here = address_of(__builtin_frame_address(0));
  const bool has_room = is_on_own_stack(here, kRoomNeededBytes);
  first_frame = arch::here();
  outcome = is_on_own_stack(here) ? frame_rules::walk(first_frame, false, walked) : Outcome::unusual_frame;
  // A small stack may have been carved out of the thread's own, so room is trusted only for want of better.
  if (outcome == Outcome::new_frame && !walk_on_private_stack(walk_and_learn) && has_room) walk_and_learn();
  if (outcome != Outcome::whole) walk_generally(libunwind::is_ready(code_epoch), has_room);
  errno = saved_errno;
  const size_t kept = std::remove_if(addresses, addresses + depth, is_shim) - addresses;
  return {{addresses, std::min(kept, kMaxDepth)}, {slots, walked.slot_count}};
}

void use_each_unwinder(uint64_t code_epoch) {
  const int saved_errno = errno;
  prepare(code_epoch);
  walk_generally(false, false);
  if (libunwind::is_ready(code_epoch)) walk_generally(true, false);
  errno = saved_errno;
}

// The link sends GCC's table lookups here. Where there is no table, GCC would read the code at the address
// to look for a signal frame, and generated code or a coroutine's last frame may not be readable.
const void* real_find_table(void* address, void* bases) asm("__real__Unwind_Find_FDE");
const void* find_table_or_stop(void* address, void* bases) asm("__wrap__Unwind_Find_FDE");
const void* find_table_or_stop(void* address, void* bases) {
  const void* table = real_find_table(address, bases);
  if (table != nullptr) return table;
  if (depth < std::size(addresses)) addresses[depth++] = static_cast<char*>(address) + 1;
  // Not by name, which would reach our own hook.
  static void* jump;
  if (jump == nullptr) jump = LoadedObject::libc().function("_longjmp");
  reinterpret_cast<decltype(&_longjmp)>(jump)(out_of_tables, 1);
  return nullptr;
}

}  // namespace libstat
