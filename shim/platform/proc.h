// Reading the kernel's text files without allocating. What is missing is format::kUnknown.
#pragma once

#include <fcntl.h>

#include <cstring>
#include <span>
#include <string_view>

#include "shim/platform/descriptors.h"
#include "shim/platform/kernel.h"

namespace libstat {

// The start of a file, or nothing.
std::string_view read_start(const char* path, std::span<char> buffer);

// A file of one of our threads; of the caller if `tid` is 0.
std::string_view read_thread_file(int32_t tid, std::string_view name, std::span<char> buffer);

// The first number in `text`.
uint64_t first_number(std::string_view text);
// The first number after `label`.
uint64_t number_after(std::string_view text, std::string_view label);
// The number in the nth field, counting from 0.
uint64_t nth_number(std::string_view text, int n);
// A field of a `stat` file, numbered as in proc(5).
uint64_t stat_field(std::string_view stat, int field);

// A line longer than the buffer arrives in pieces.
template <class Visit>
bool for_each_line(const char* path, std::span<char> buffer, Visit visit) {
  const DescriptorLoan loan;
  const long fd = Kernel::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  size_t kept = 0;
  long count = 0;
  while ((count = Kernel::call(SYS_read, fd, buffer.data() + kept, buffer.size() - kept)) > 0) {
    std::string_view text(buffer.data(), kept + static_cast<size_t>(count));
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
      visit(std::string_view(text.data(), end));
    }
    kept = text.size() % buffer.size();
    std::memmove(buffer.data(), text.data(), kept);
  }
  Kernel::call(SYS_close, fd);
  return count == 0;
}

}  // namespace libstat
