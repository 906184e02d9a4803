// Testing the program's pointers, which may be bad, without a fault.
#pragma once

#include <csignal>

#include "shim/platform/pages.h"
#include "shim/trace/thread.h"

namespace libstat {

enum class Readable : uint8_t { no, yes, unknown };

// `stack_pointer` is one that the thread really has, or had on the way here.
inline Readable probe_word(uintptr_t address, uintptr_t stack_pointer) {
  if (stack_pointer >= local.stack_low && address >= stack_pointer && address < local.stack_high)
    return Readable::yes;
  if (address == 0) return Readable::no;
  // The kernel reads the mask before it rejects `how`. Any other error is a sandbox's.
  const long error = Kernel::call(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t));
  return error == -EINVAL ? Readable::yes : error == -EFAULT ? Readable::no : Readable::unknown;
}

inline bool is_readable(uintptr_t address, uintptr_t stack_pointer) {
  return probe_word(address, stack_pointer) == Readable::yes;
}

Readable probe_argument(const void* start, size_t bytes);

// The rest are for arguments that the shim has to read before the kernel has accepted them. Where a sandbox
// forbids the test, they trust the program.
inline bool is_readable(const void* start, size_t bytes) {
  return probe_argument(start, bytes) != Readable::no;
}
// A list of strings that ends in a null pointer, as exec takes them.
bool are_strings_readable(const char* const* strings);

}  // namespace libstat
