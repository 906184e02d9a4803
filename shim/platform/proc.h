// Reading the kernel's text files without allocating. What is missing is format::kUnknown.
#pragma once

#include <fcntl.h>

#include <cstring>
#include <span>
#include <string_view>

#include "shim/format/text.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/kernel.h"

namespace libstat {

// The start of a file, or nothing. Like for_each_line(), it borrows a descriptor.
std::string_view read_start(const char* path, std::span<char> buffer);

// A file of one of our threads; of the caller if `tid` is 0.
format::Text<48> thread_file_path(int32_t tid, std::string_view name);

// The first number in `text`.
uint64_t first_number(std::string_view text);
// The first number after `label`.
uint64_t number_after(std::string_view text, std::string_view label);
// The number in the nth field, counting from 0.
uint64_t nth_number(std::string_view text, int n);
// A field of a `stat` file, numbered as in proc(5).
uint64_t stat_field(std::string_view stat, int field);

// Now, in the unit of a process's start time in /proc.
uint64_t boot_ticks();
uint64_t tick_ns();

// Stops when `visit` returns false. A line longer than the buffer arrives in pieces.
template <class Visit>
void for_each_line(const char* path, Visit visit) {
  const BorrowedFile file(path, O_RDONLY);
  char buffer[2048];
  size_t kept = 0;
  for (long offset = 0, count = 0; file; offset += count) {
    count = Kernel::call(SYS_pread64, file.fd(), buffer + kept, sizeof buffer - kept, offset);
    if (count <= 0) return;
    std::string_view text(buffer, kept + static_cast<size_t>(count));
    for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
      if (!visit(std::string_view(text.data(), end))) return;
    }
    kept = text.size() % sizeof buffer;
    std::memmove(buffer, text.data(), kept);
  }
}

}  // namespace libstat
