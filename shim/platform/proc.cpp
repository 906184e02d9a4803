#include "shim/platform/proc.h"

#include <sys/auxv.h>

#include <charconv>

#include "shim/format/file.h"
#include "shim/platform/threading.h"

namespace libstat {

std::string_view read_start(const char* path, std::span<char> buffer) {
  const BorrowedFile file(path, O_RDONLY);
  const long count = file ? Kernel::call(SYS_pread64, file.fd(), buffer.data(), buffer.size(), 0) : 0;
  return {buffer.data(), count < 0 ? 0 : static_cast<size_t>(count)};
}

format::Text<48> thread_file_path(int32_t tid, std::string_view name) {
  format::Text<48> path;
  if (tid != 0) {
    path << "/proc/self/task/" << static_cast<uint64_t>(tid) << "/";
  } else {
    // The shorter path is quicker, but it is the main thread's, which shows no memory once it has ended.
    path << (is_single_threaded() ? "/proc/self/" : "/proc/thread-self/");
  }
  return path << name;
}

uint64_t first_number(std::string_view text) {
  const size_t start = text.find_first_of("0123456789");
  uint64_t number = format::kUnknown;
  if (start != std::string_view::npos)
    std::from_chars(text.data() + start, text.data() + text.size(), number);
  return number;
}

uint64_t number_after(std::string_view text, std::string_view label) {
  const size_t start = text.find(label);
  if (start == std::string_view::npos) return format::kUnknown;
  text.remove_prefix(start + label.size());
  return first_number(text);
}

uint64_t nth_number(std::string_view text, int n) {
  for (; n > 0; n--) {
    const size_t space = text.find(' ');
    if (space == std::string_view::npos) return format::kUnknown;
    text.remove_prefix(space + 1);
  }
  return first_number(text);
}

uint64_t stat_field(std::string_view stat, int field) {
  // Field 2 is the name in brackets, which may itself hold brackets and spaces.
  stat.remove_prefix(stat.rfind(')') + 1);
  return nth_number(stat, field - 2);
}

uint64_t tick_ns() {
  static uint64_t known = 0;
  return known != 0 ? known : known = kSecond / getauxval(AT_CLKTCK);
}

uint64_t boot_ticks() {
  return is_clock_precise() ? (read_clock(CLOCK_BOOTTIME) - clocks.shift.boot_ns) / tick_ns()
                            : format::kUnknown;
}

}  // namespace libstat
