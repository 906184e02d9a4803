// This process's hold on the trace file: finding it, and growing it by extents.
#pragma once

#include <string_view>

#include "shim/format/folding.h"
#include "shim/format/text.h"
#include "shim/platform/descriptors.h"
#include "shim/trace/views.h"

namespace libstat::trace {

// Each leaves the file open for the first extent, which must follow.
bool create(std::string_view pattern, std::string_view program, uint32_t flags);
bool join(std::string_view run_value);
// For a process that joined, but is not to be recorded.
void leave();

// "LIBSTAT_RUN=...", by which descendants find this trace.
using Assignment = format::Text<format::Path::capacity() + 96>;
char* run_assignment();
// Puts "!<seccomp::refused_calls()>" before the run's id.
void set_refused_calls(uint64_t refused_calls);

// The trace's descriptor: the one from start-up, or else a borrowed one. Only inside a critical section.
class OpenTrace {
 public:
  OpenTrace();
  OpenTrace(const OpenTrace&) = delete;
  OpenTrace& operator=(const OpenTrace&) = delete;
  ~OpenTrace() { leave(); }

  // -1 if there is none.
  [[nodiscard]] long fd() const;

 private:
  BorrowedFile borrowed_;
};

struct Extent {
  format::ExtentHeader* header = nullptr;  // null if there is none
  format::ExtentPlace place{};

  [[nodiscard]] size_t bytes() const { return size_t{place.size} * format::kBlockBytes; }
};

// Zeroed, mapped, and backed by disk blocks. Readers skip it until it is committed.
Extent add_extent(const OpenTrace& file, size_t bytes);
void commit_extent(const Extent& extent, uint32_t process_id);
// One that some process has added. `place` may be garbage.
Extent map_extent(const OpenTrace& file, format::ExtentPlace place);

// A thread cannot always borrow a descriptor when it needs an extent, so the file grows a little ahead.
void keep_headroom();

// The same, but further, before the program gives up the right to open or grow the file.
inline constexpr uint64_t kReserveBytes = 2 << 20;
void keep_reserve();

}  // namespace libstat::trace
