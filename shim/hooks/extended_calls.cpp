#include "shim/hooks/extended_calls.h"

#include <array>
#include <tuple>
#include <utility>

#include "shim/heap/allocators/jemalloc.h"
#include "shim/heap/allocators/mimalloc.h"
#include "shim/hooks/allocation.h"
#include "shim/hooks/extended_table.h"
#include "shim/hooks/malloc.h"

namespace libstat {
namespace {

using extended::kCalls;

// Every argument of these calls is an integer or a pointer.
using Function = void* (*)(size_t, size_t, size_t, size_t, size_t, size_t);
using Arguments = std::array<size_t, 6>;

LIBSTAT_BUFFER Function reals[std::size(kCalls)];
LIBSTAT_BUFFER bool is_uncounted[std::size(kCalls)];

// Of a call that returns an error number.
bool is_success(const void* result) {
  return static_cast<int>(address_of(result)) == 0;
}

// For a call that may throw, or run a new-handler that allocates: it is made with nothing held, and its
// block is counted unless malloc's hook has already done that.
void* count_afterwards(void* address, size_t bytes) {
  return address == nullptr || is_tracked(address) ? address : count_allocation(address, bytes, false);
}

void count_freed_slot(char* slot, size_t slot_bytes) {
  for (char* address = slot; address < slot + slot_bytes; address += sizeof(void*)) {
    if (is_tracked(address)) return count_unhooked_free(address);
  }
}

// jemalloc cannot list the blocks that go with an arena, so they stay in the live bytes.
void* note_control(void* result, auto setting) {
  if (is_success(result) && jemalloc::drops_arena(setting) && current_thread() != nullptr)
    trace::set_flag(format::kArenaReset);
  return result;
}

[[gnu::noinline]] void* call_extended(size_t index, const Arguments& arguments) {
  keep_frame_pointer();
  const ExtendedCall& call = kCalls[index];
  const auto real = [&] { return std::apply(reals[index], arguments); };
  size_t bytes = call.size < 0 ? 0 : arguments[call.size];
  if (call.count >= 0 && __builtin_mul_overflow(bytes, arguments[call.count], &bytes)) bytes = SIZE_MAX;
  void* const block = call.block < 0 ? nullptr : reinterpret_cast<void*>(arguments[call.block]);
  void* result = nullptr;
  switch (call.shape) {
    case Shape::allocate:
      return allocate<false>(bytes, real);
    case Shape::allocate_into:
      allocate<false>(bytes, [&] {
        result = real();
        return is_success(result) ? *reinterpret_cast<void**>(arguments[0]) : nullptr;
      });
      return result;
    case Shape::copy_string:
      result = real();
      return result == nullptr || result == block
                 ? result
                 : count_afterwards(result, std::strlen(static_cast<char*>(result)) + 1);
    case Shape::copy_wide_string:
      result = real();
      if (result == nullptr) return nullptr;
      return count_afterwards(
          result, mimalloc::wide_string_bytes(result, reinterpret_cast<void* (*)(const void*)>(
                                                          reinterpret_cast<void*>(reals[index]))));
    case Shape::copy_string_into:
      result = real();
      if (char* copy = is_success(result) ? *reinterpret_cast<char**>(arguments[0]) : nullptr;
          copy != nullptr)
        count_afterwards(copy, std::strlen(copy) + 1);
      return result;
    case Shape::resize:
    case Shape::resize_or_free:
      return resize_generally(block, bytes, bytes == 0 || call.shape == Shape::resize_or_free, real);
    case Shape::resize_into: {
      void** const pointer = static_cast<void**>(block);
      if (pointer == nullptr) return real();
      resize_generally(*pointer, bytes, false,
                       [&] { return is_success(result = real()) ? *pointer : nullptr; });
      return result;
    }
    case Shape::resize_in_place:
      resize_generally(block, bytes, false,
                       [&] { return address_of(result = real()) < bytes ? nullptr : block; });
      return result;
    case Shape::release_and_tell:
      count_unhooked_free(block);
      return real();
    case Shape::destroy_heap:
      mimalloc::for_each_slot(reinterpret_cast<void*>(arguments[0]), count_freed_slot);
      return real();
    case Shape::destroy_all:
      if (current_thread() != nullptr) trace::set_flag(format::kArenaReset);
      return real();
    case Shape::control:
      return note_control(real(), reinterpret_cast<const char*>(arguments[0]));
    case Shape::control_by_mib:
      return note_control(real(), std::span(reinterpret_cast<const size_t*>(arguments[0]), arguments[1]));
    default:
      return count_afterwards(real(), bytes);
  }
}

// An allocator's calls to itself, or for the one that serves malloc, make no blocks of the program's.
[[gnu::noinline]] void* call_uncounted(size_t index, const Arguments& arguments, const void* caller) {
  if (program_thread() != nullptr && (load(trace::process->flags) & format::kSecondAllocator) == 0 &&
      LoadedObject::containing(caller) != LoadedObject::containing(reinterpret_cast<void*>(reals[index]))) {
    trace::set_flag(format::kSecondAllocator);
  }
  return std::apply(reals[index], arguments);
}

template <size_t kIndex>
void* extended_hook(size_t a, size_t b, size_t c, size_t d, size_t e, size_t f) {
  keep_frame_pointer();
  const Arguments arguments{a, b, c, d, e, f};
  return is_uncounted[kIndex] ? call_uncounted(kIndex, arguments, __builtin_return_address(0))
                              : call_extended(kIndex, arguments);
}

// The real one runs the new-handler and throws. std::nothrow is an empty tag, so any address will do for it.
[[gnu::noinline]] void* real_new(size_t index, size_t bytes, size_t alignment_or_tag) {
  return call_extended(index, {bytes, alignment_or_tag, address_of(reals)});
}

template <size_t kIndex>
void* fast_new(size_t bytes) {
  void* address = hook_malloc(bytes);
  return address != nullptr ? address : real_new(kIndex, bytes, address_of(reals));
}

// The C++ runtime would round the size up before any hook saw it, so this makes its call for it.
void* aligned_chunk(size_t bytes, size_t alignment) {
  // The compact form has room for this much more slop.
  constexpr size_t kMostRoundingBytes = 64;
  if (bytes > PTRDIFF_MAX) return nullptr;
  alignment = std::max(alignment, sizeof(void*));
  const size_t rounded_bytes = (std::max<size_t>(bytes, 1) + alignment - 1) & -alignment;
  const auto real = [=] { return LIBSTAT_KNOWN_NEXT(aligned_alloc)(alignment, rounded_bytes); };
  return rounded_bytes - bytes <= kMostRoundingBytes && bytes < gates.chunk_bytes
             ? count_chunk(real(), bytes)
             : allocate_generally(bytes, false, real);
}

template <size_t kIndex>
void* fast_aligned_new(size_t bytes, size_t alignment) {
  void* address = nullptr;
  if (alignment != 0 && (alignment & (alignment - 1)) == 0) {
    if (allocator.is_libc)
      address = aligned_chunk(bytes, alignment);
    else if (bytes != 0)
      address = hook_memalign(alignment, bytes);
  }
  return address != nullptr ? address : real_new(kIndex, bytes, alignment);
}

[[gnu::noinline]] void release_through(void* address, size_t second, size_t third, Function real) {
  release_sized(address, [=](void* block) { real(address_of(block), second, third, 0, 0, 0); });
}

template <size_t kIndex>
void fast_release(void* address, size_t second, size_t third) {
  release_through(address, second, third, reals[kIndex]);
}

template <size_t kIndex>
const void* hook_for() {
  constexpr Shape kShape = kCalls[kIndex].shape;
  const auto pointer = [](auto* function) { return reinterpret_cast<const void*>(function); };
  if (is_uncounted[kIndex]) return pointer(extended_hook<kIndex>);
  // An allocator that we do not know may check that new is paired with delete.
  const bool is_known = allocator.is_known;
  if constexpr (kShape == Shape::as_malloc) {
    return pointer(hook_malloc);
  } else if constexpr (kShape == Shape::as_free) {
    return pointer(hook_free);
  } else if constexpr (kShape == Shape::release) {
    return pointer(fast_release<kIndex>);
  } else if constexpr (kShape == Shape::plain_new) {
    return is_known ? pointer(fast_new<kIndex>) : pointer(extended_hook<kIndex>);
  } else if constexpr (kShape == Shape::aligned_new) {
    return is_known ? pointer(fast_aligned_new<kIndex>) : pointer(extended_hook<kIndex>);
  } else {
    return pointer(extended_hook<kIndex>);
  }
}

template <size_t... kIndices>
const void* hook_at(size_t index, std::index_sequence<kIndices...> /*indices*/) {
  const void* hook = nullptr;
  static_cast<void>(((index == kIndices && (hook = hook_for<kIndices>()) != nullptr) || ...));
  return hook;
}

}  // namespace

std::span<const ExtendedCall> extended_calls() {
  return kCalls;
}

const void* hook_extended_call(size_t index, void* real) {
  reals[index] = reinterpret_cast<Function>(real);
  return hook_at(index, std::make_index_sequence<std::size(kCalls)>());
}

const void* hook_uncounted_call(size_t index, void* real) {
  is_uncounted[index] = true;
  return hook_extended_call(index, real);
}

}  // namespace libstat
