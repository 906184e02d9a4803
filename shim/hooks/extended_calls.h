// The entry points that allocators have beside the malloc family. None is exported, so a program that
// probes for one finds what it would find alone: redirect.cpp points the real symbols at their hooks.
#pragma once

#include <cstdint>
#include <span>

namespace libstat {

enum class Shape : uint8_t {
  as_malloc,  // malloc under another name
  plain_new,  // operator new with no alignment: malloc, until that fails
  aligned_new,
  allocate,
  allocate_into,  // as posix_memalign
  copy_string,
  copy_wide_string,
  copy_string_into,  // returns an error number
  resize,
  resize_or_free,   // frees the block when it fails
  resize_into,      // takes the address of the pointer, and returns an error number
  resize_in_place,  // returns the usable size, which is short of the request if it failed
  as_free,          // free under another name. From here on, none makes a block.
  release,
  release_and_tell,  // has a result even for a null pointer
  destroy_heap,      // frees every block of a mimalloc heap
  destroy_all,       // and of a mimalloc subprocess
  control,           // jemalloc's mallctl, which can do the same to an arena
  control_by_mib,
};

struct ExtendedCall {
  char name[40];
  Shape shape;
  // Which arguments hold what; -1 if none does.
  int8_t size = -1, count = -1, block = -1;

  [[nodiscard]] bool makes_block() const { return shape < Shape::as_free; }
};

// The C++ runtime builds every other form of new on these two, and deletes with free.
inline constexpr size_t kRuntimeNewCount = 2;

std::span<const ExtendedCall> extended_calls();

// Remembers the real function, and returns the hook that stands for it.
const void* hook_extended_call(size_t index, void* real);
// The same for a second allocator's function, whose blocks cannot be counted: the hook only notes them.
const void* hook_uncounted_call(size_t index, void* real);

}  // namespace libstat
