// A time namespace shifts CLOCK_MONOTONIC and CLOCK_BOOTTIME, and a run may span several. So every process
// takes its own shift off, and a trace holds the times of the host. `Kernel` is as in placement.h.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace libstat::format {

inline constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;

// The start of a file, or nothing.
template <class Kernel>
std::string_view read_small_file(const char* path, std::span<char> buffer) {
  const long fd = Kernel::call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  const long size = Kernel::call(SYS_read, fd, buffer.data(), buffer.size());
  Kernel::call(SYS_close, fd);
  return {buffer.data(), size < 0 ? 0 : static_cast<size_t>(size)};
}

struct ClockShift {
  int64_t monotonic_ns = 0, boot_ns = 0;

  // /proc gives a process's start in the reader's boot time.
  [[nodiscard]] uint64_t host_ticks(uint64_t ticks, uint64_t tick_ns) const {
    return ticks - boot_ns / static_cast<int64_t>(tick_ns);
  }
};

// Empty where there is no /proc, or the kernel has no time namespaces.
template <class Kernel>
std::optional<ClockShift> read_clock_shift() {
  char buffer[128];
  // A line for each clock: its name, seconds and nanoseconds (time_namespaces(7)).
  const std::string_view text = read_small_file<Kernel>("/proc/self/timens_offsets", buffer);
  int64_t numbers[4] = {};
  size_t at = 0;
  for (int64_t& number : numbers) {
    at = text.find_first_of("-0123456789", at);
    if (at == std::string_view::npos) return std::nullopt;
    at = static_cast<size_t>(std::from_chars(&text[at], text.data() + text.size(), number).ptr - text.data());
  }
  constexpr auto kSecond = static_cast<int64_t>(kNanosecondsPerSecond);
  return ClockShift{numbers[0] * kSecond + numbers[1], numbers[2] * kSecond + numbers[3]};
}

}  // namespace libstat::format
