#include "shim/trace/file.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "shim/format/placement.h"
#include "shim/platform/atomic.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/kernel.h"
#include "shim/platform/pages.h"
#include "shim/platform/proc.h"
#include "shim/platform/seccomp.h"

namespace libstat::trace {
namespace {

constexpr uint64_t kReserveBytes = 2 << 20;

LIBSTAT_BUFFER constinit format::Placement<Kernel> placement;
LIBSTAT_BUFFER constinit format::Path moved_path;
LIBSTAT_BUFFER constinit Assignment assignment;
LIBSTAT_BUFFER constinit format::Path first_path;
format::RunIdentity this_run;
long startup_fd = -1;

bool is_this_run(long fd) {
  format::RunIdentity found{};
  return Kernel::call(SYS_pread64, fd, &found, sizeof found, 0) == sizeof found &&
         found.magic == format::kTraceMagic && found.version == format::kTraceVersion &&
         found.start_unix_ns == this_run.start_unix_ns && found.first_pid == this_run.first_pid;
}

// A later run may have moved the trace aside, while no recorded process of this one held it.
long open_trace() {
  for (const bool moved : {false, true}) {
    if (moved)
      format::append_run_suffix(moved_path.clear() << first_path.view(), this_run.start_unix_ns,
                                this_run.first_pid, 0);
    const long fd = Kernel::call(SYS_openat, AT_FDCWD, moved ? moved_path.c_str() : first_path.data(),
                                 format::kTraceOpenFlags);
    if (fd < 0) continue;
    if (is_this_run(fd)) return fd;
    Kernel::call(SYS_close, fd);
  }
  return -1;
}

void* map_file(long fd, uint64_t offset, size_t bytes) {
  return mapped_or_null(Kernel::call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset));
}

// With no descriptor, a second view of the header's mapping reaches any offset.
void* map_without_descriptor(uint64_t offset, size_t bytes) {
  auto* view =
      static_cast<char*>(mapped_or_null(Kernel::call(SYS_mremap, header, 0, offset + bytes, MREMAP_MAYMOVE)));
  if (view == nullptr) return nullptr;
  if (offset != 0) Kernel::call(SYS_munmap, view, offset);
  return view + offset;
}

void append_zeros(long fd, uint64_t bytes) {
  // One block over and over: a longer buffer would cost a page fault for each page of it.
  alignas(format::kBlockBytes) static char zeros[format::kBlockBytes];
  iovec blocks[16];
  std::ranges::fill(blocks, iovec{zeros, sizeof zeros});
  for (uint64_t left = round_up(bytes, sizeof zeros) / sizeof zeros; left > 0;) {
    const uint64_t count = std::min<uint64_t>(left, std::size(blocks));
    if (Kernel::call(SYS_writev, fd, blocks, count) != static_cast<long>(count * sizeof zeros)) return;
    left -= count;
  }
}

// Appending never touches what another process has claimed, and unlike a hole it takes disk blocks, so
// that a full disk fails here and not with SIGBUS in the program.
void grow(long fd, uint64_t bytes) {
  rlimit file_size{};
  if (Kernel::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size) != 0) return;
  if (file_size.rlim_cur == RLIM_INFINITY) {
    append_zeros(fd, bytes);
  } else {
    // Other processes append too, so no check beforehand can rule out SIGXFSZ. Catch it instead.
    const uint64_t signal = uint64_t{1} << (SIGXFSZ - 1);
    uint64_t mask = 0;
    uint64_t pending = 0;
    const timespec no_wait{};
    if (load(header->capacity_bytes) >= file_size.rlim_cur ||
        Kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, &signal, &mask, sizeof mask) != 0) {
      return;
    }
    if (Kernel::call(SYS_rt_sigpending, &pending, sizeof pending) == 0 && (pending & signal) == 0) {
      append_zeros(fd, bytes);
      Kernel::call(SYS_rt_sigtimedwait, &signal, nullptr, &no_wait, sizeof signal);
    }
    Kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
  }
  const long size = Kernel::call(SYS_lseek, fd, 0, SEEK_END);
  if (size > 0) raise_to(header->capacity_bytes, static_cast<uint64_t>(size));
}

// The offset of `bytes` that are now this process's, or 0.
uint64_t claim(long fd, uint64_t bytes) {
  const uint64_t reserve = (load(header->flags) & format::kKeepReserve) != 0 ? kReserveBytes : 0;
  for (bool can_grow = fd >= 0;;) {
    const uint64_t used = load(header->used_bytes);
    const uint64_t capacity = load(header->capacity_bytes);
    if (can_grow && used + bytes + reserve > capacity) {
      grow(fd, used + bytes + reserve - capacity);
      can_grow = load(header->capacity_bytes) > capacity;
    } else if (used + bytes > capacity) {
      return 0;
    } else if (replace(header->used_bytes, used, used + bytes)) {
      return used;
    }
  }
}

bool map_header(long fd) {
  if (fd < 0) return false;
  startup_fd = fd;
  header = static_cast<format::FileHeader*>(map_file(fd, 0, sizeof *header));
  if (header == nullptr) leave();
  if (header != nullptr) seal = header->start_ns;
  return header != nullptr;
}

void remember_run(uint64_t start_unix_ns, int32_t first_pid, std::string_view path) {
  this_run.start_unix_ns = start_unix_ns;
  this_run.first_pid = first_pid;
  first_path.clear() << path;
  set_refused_calls(seccomp::inherited_refusals);
}

}  // namespace

bool create(std::string_view pattern, std::string_view program, uint32_t flags) {
  placement.header.first_pid = current_pid();
  placement.header.flags = flags;
  if (!map_header(placement.create(pattern, program))) return false;
  remember_run(header->start_unix_ns, header->first_pid, placement.path.view());
  return true;
}

bool join(std::string_view run_value) {
  if (run_value.starts_with('!')) run_value.remove_prefix(run_value.find(' ') + 1);
  const size_t colon = run_value.find(':');
  if (colon == std::string_view::npos) return false;
  remember_run(first_number(run_value), static_cast<int32_t>(number_after(run_value, "-")),
               {run_value.data() + colon + 1, run_value.size() - colon - 1});
  const long fd = open_trace();
  if (fd >= 0) format::lock_trace<Kernel>(fd, F_RDLCK);
  return map_header(fd);
}

void set_refused_calls(uint64_t refused_calls) {
  assignment.clear() << format::kRunVariable << "=";
  if (refused_calls != 0) assignment << "!" << refused_calls << " ";
  format::append_run_value(assignment, this_run, first_path.view());
}

char* run_assignment() {
  return assignment.data();
}

format::ExtentHeader* add_extent(size_t bytes) {
  const DescriptorLoan loan;
  loan.await_quiet();
  const long fd = startup_fd >= 0 ? std::exchange(startup_fd, -1) : open_trace();
  char* extent = nullptr;
  if (const uint64_t offset = claim(fd, bytes); offset != 0) {
    const uint64_t lead = offset % page_bytes();
    void* view = fd >= 0 ? map_file(fd, offset - lead, lead + bytes)
                         : map_without_descriptor(offset - lead, lead + bytes);
    if (view != nullptr) extent = static_cast<char*>(view) + lead;
  }
  if (fd >= 0) Kernel::call(SYS_close, fd);
  return reinterpret_cast<format::ExtentHeader*>(extent);
}

void keep_reserve() {
  set_bits(header->flags, format::kKeepReserve);
  if (load(header->capacity_bytes) - load(header->used_bytes) >= kReserveBytes) return;
  const DescriptorLoan loan;
  loan.await_quiet();
  const long fd = open_trace();
  if (fd < 0) return;
  claim(fd, 0);
  Kernel::call(SYS_close, fd);
}

void leave() {
  if (startup_fd >= 0) Kernel::call(SYS_close, std::exchange(startup_fd, -1));
}

}  // namespace libstat::trace
