// Whether a trace is in use, where its lock cannot say. On overlayfs a mapping keeps the file of the upper
// layer open and not the one that was locked, so the lock ends early. `Kernel` is as in placement.h.
#pragma once

#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/statfs.h>

#include "shim/format/host_clock.h"
#include "shim/format/process.h"
#include "shim/format/text.h"

namespace libstat::format {

// The shift of a time namespace need not be a whole number of ticks.
inline bool is_same_start(uint64_t ticks, uint64_t other_ticks, const ClockShift& shift) {
  return ticks == other_ticks || (shift.boot_ns != 0 && ticks - other_ticks + 1 <= 2);
}

template <class Kernel>
bool is_running(const ProcessRecord& process, const ClockShift& shift) {
  // Fields of /proc/PID/stat.
  constexpr int kState = 3, kThreadCount = 20, kStartTime = 22;
  Text<32> path;
  path << "/proc/" << static_cast<uint64_t>(static_cast<uint32_t>(process.pid)) << "/stat";
  char buffer[512];
  const std::string_view stat = read_small_file<Kernel>(path.c_str(), buffer);
  const auto field = [&](int wanted) {
    size_t space = stat.find(' ', stat.rfind(')'));
    for (int number = kState; number < wanted && space != std::string_view::npos; number++)
      space = stat.find(' ', space + 1);
    return space == std::string_view::npos ? stat.data() + stat.size() : stat.data() + space + 1;
  };
  uint64_t thread_count = 0;
  uint64_t ticks = kUnknown;
  std::from_chars(field(kThreadCount), stat.data() + stat.size(), thread_count);
  std::from_chars(field(kStartTime), stat.data() + stat.size(), ticks);
  // A main thread that has called pthread_exit is a zombie, while its process runs on.
  return ticks != kUnknown && (*field(kState) != 'Z' || thread_count > 1) &&
         is_same_start(shift.host_ticks(ticks, kNanosecondsPerSecond / getauxval(AT_CLKTCK)),
                       process.start_ticks, shift);
}

template <class Kernel>
bool is_used_without_lock(long fd) {
  // Bounds the delay of the next run. What starts early is the most likely to run for long.
  constexpr int kMostExtents = 4096;
  struct statfs file_system {};
  if (Kernel::call(SYS_fstatfs, fd, &file_system) != 0 || file_system.f_type != OVERLAYFS_SUPER_MAGIC)
    return false;
  const ClockShift shift = read_clock_shift<Kernel>().value_or(ClockShift{});
  struct {
    ExtentHeader header;
    ProcessRecord process;
  } first{};
  uint64_t offset = sizeof(FileHeader);
  for (int count = 0; count < kMostExtents; count++) {
    if (Kernel::call(SYS_pread64, fd, &first, sizeof first, offset) != sizeof first) break;
    const bool is_extent = first.header.magic == kExtentMagic;
    if (is_extent && first.process.header.kind == RecordKind::process &&
        first.process.ending == Ending::none && is_running<Kernel>(first.process, shift))
      return true;
    offset += is_extent ? first.header.size_bytes : kBlockBytes;
  }
  return false;
}

}  // namespace libstat::format
