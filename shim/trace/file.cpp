#include "shim/trace/file.h"

#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "shim/format/placement.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/pages.h"
#include "shim/platform/proc.h"
#include "shim/platform/seccomp.h"
#include "shim/platform/threading.h"

namespace libstat::trace {
namespace {

using format::kBlockBytes;

constexpr uint64_t kHeadroomBytes = 128 << 10;

// The run, which a fork stays in.
struct Run {
  uint64_t start_unix_ns = 0;
  int32_t first_pid = 0;
  long startup_fd = -1;
};
constinit Run run;
LIBSTAT_BUFFER constinit format::Path first_path;
LIBSTAT_BUFFER constinit Assignment assignment;

bool is_this_run(long fd) {
  format::RunIdentity found{};
  return Kernel::call(SYS_pread64, fd, &found, sizeof found, 0) == sizeof found &&
         found.magic == format::kTraceMagic && found.version == format::kTraceVersion &&
         found.start_unix_ns == run.start_unix_ns && found.first_pid == run.first_pid;
}

// A later run may have moved the trace aside, while no recorded process of this one held it.
[[gnu::noinline]] bool open_moved_trace(BorrowedFile& file) {
  format::Path path;
  format::append_run_suffix(path << first_path.view(), run.start_unix_ns, run.first_pid, 0);
  return file.open(path.c_str(), O_RDWR) && is_this_run(file.fd());
}

void open_trace(BorrowedFile& file) {
  if (!(file.open(first_path.c_str(), O_RDWR) && is_this_run(file.fd())) && !open_moved_trace(file))
    file.close();
}

void append_zeros(const OpenTrace& file, uint64_t bytes) {
  // One block over and over: a longer buffer would cost a page fault for each page of it.
  alignas(kBlockBytes) static char zeros[kBlockBytes];
  iovec blocks[32];
  std::ranges::fill(blocks, iovec{zeros, sizeof zeros});
  for (uint64_t left = round_up(bytes, sizeof zeros) / sizeof zeros; left > 0;) {
    const uint64_t count = std::min<uint64_t>(left, std::size(blocks));
    if (Kernel::call(SYS_writev, file.fd(), blocks, count) != static_cast<long>(count * sizeof zeros)) return;
    left -= count;
  }
}

// Other processes append too, so no check beforehand can rule out SIGXFSZ. Catch it instead.
void append_under_limit(const OpenTrace& file, uint64_t bytes) {
  const uint64_t signal = uint64_t{1} << (SIGXFSZ - 1);
  uint64_t mask = 0;
  uint64_t pending = 0;
  const timespec no_wait{};
  if (Kernel::call(SYS_rt_sigprocmask, SIG_BLOCK, &signal, &mask, sizeof mask) != 0) return;
  if (Kernel::call(SYS_rt_sigpending, &pending, sizeof pending) == 0 && (pending & signal) == 0) {
    append_zeros(file, bytes);
    Kernel::call(SYS_rt_sigtimedwait, &signal, nullptr, &no_wait, sizeof signal);
  }
  Kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask);
}

// Beyond its capacity, a trace has only the zeros that other processes are adding.
bool is_cut_or_added_to(const OpenTrace& file) {
  const uint64_t capacity_bytes = load(header->capacity_bytes);
  const long size = Kernel::call(SYS_lseek, file.fd(), 0, SEEK_END);
  if (size < 0 || static_cast<uint64_t>(size) == capacity_bytes) return false;
  char beyond[64] = {};
  Kernel::call(SYS_pread64, file.fd(), beyond, sizeof beyond, capacity_bytes);
  return static_cast<uint64_t>(size) < capacity_bytes ||
         (std::ranges::any_of(beyond, [](char byte) { return byte != 0; }) &&
          load(header->capacity_bytes) == capacity_bytes);
}

// Appending never touches what another process has claimed, and unlike a hole it takes disk blocks, so
// that a full disk fails here and the counts go on. False if the file did not grow.
bool grow(const OpenTrace& file, uint64_t bytes) {
  const uint64_t capacity_bytes = load(header->capacity_bytes);
  rlimit file_size{};
  if (file.fd() < 0 || Kernel::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size) != 0) return false;
  if (is_cut_or_added_to(file)) {
    abandon();
    return false;
  }
  if (file_size.rlim_cur == RLIM_INFINITY) {
    append_zeros(file, bytes);
  } else if (capacity_bytes < file_size.rlim_cur) {
    append_under_limit(file, bytes);
  }
  const long size = Kernel::call(SYS_lseek, file.fd(), 0, SEEK_END);
  if (size > 0) raise_to(header->capacity_bytes, static_cast<uint64_t>(size));
  return load(header->capacity_bytes) > capacity_bytes;
}

uint64_t free_bytes() {
  const uint64_t used_bytes = load(header->used_bytes);
  return std::max(used_bytes, load(header->capacity_bytes)) - used_bytes;
}

uint64_t wanted_headroom() {
  if ((load(header->flags) & format::kKeepReserve) != 0) return kReserveBytes;
  return is_single_threaded() ? 0 : kHeadroomBytes;
}

void grow_to_free(const OpenTrace& file, uint64_t bytes) {
  if (const uint64_t known_bytes = free_bytes(); known_bytes < bytes) grow(file, bytes - known_bytes);
}

// The offset of `bytes` that are now this process's, or 0.
uint64_t claim(const OpenTrace& file, uint64_t bytes) {
  // Other processes may take what this one adds, and a damaged header may never show any room.
  constexpr int kMostTries = 256;
  grow_to_free(file, bytes + wanted_headroom());
  for (int tries = 0; tries < kMostTries; tries++) {
    const uint64_t offset = load(header->used_bytes);
    const uint64_t capacity_bytes = load(header->capacity_bytes);
    if (offset == 0 || offset % kBlockBytes != 0 || offset > capacity_bytes) return 0;
    if (bytes > capacity_bytes - offset) {
      if (!grow(file, bytes)) return 0;
    } else if (replace(header->used_bytes, offset, offset + bytes)) {
      return offset;
    }
  }
  return 0;
}

void grow_ahead(uint64_t bytes) {
  critical_section([bytes] { grow_to_free(OpenTrace(), bytes); });
}

bool map_header(long fd, uint64_t start_ns) {
  run.startup_fd = fd;
  seal = start_ns;
  header = fd < 0 ? nullptr : static_cast<format::FileHeader*>(map_view(fd, 0, sizeof *header));
  if (header == nullptr) leave();
  return header != nullptr;
}

void remember_run(uint64_t start_unix_ns, int32_t first_pid, std::string_view path) {
  run.start_unix_ns = start_unix_ns;
  run.first_pid = first_pid;
  first_path.clear() << path;
  set_refused_calls(seccomp::inherited_refusals);
}

}  // namespace

bool create(std::string_view pattern, std::string_view program, uint32_t flags) {
  LIBSTAT_BUFFER static constinit format::Placement<Kernel> placement;
  placement.header.first_pid = current_pid();
  placement.header.flags = flags;
  const long fd = placement.create(pattern, program);
  remember_run(placement.header.start_unix_ns, placement.header.first_pid, placement.path.view());
  return map_header(fd, placement.header.start_ns);
}

bool join(std::string_view run_value) {
  if (run_value.starts_with('!')) run_value.remove_prefix(run_value.find(' ') + 1);
  const size_t colon = run_value.find(':');
  if (colon == std::string_view::npos) return false;
  remember_run(first_number(run_value), static_cast<int32_t>(number_after(run_value, "-")),
               {run_value.data() + colon + 1, run_value.size() - colon - 1});
  BorrowedFile file;
  open_trace(file);
  format::RunIdentity found{};
  if (Kernel::call(SYS_pread64, file.fd(), &found, sizeof found, 0) != sizeof found) return false;
  format::lock_trace<Kernel>(file.fd(), F_RDLCK);
  return map_header(file.release(), found.start_ns);
}

void leave() {
  if (run.startup_fd >= 0) Kernel::call(SYS_close, std::exchange(run.startup_fd, -1));
}

void set_refused_calls(uint64_t refused_calls) {
  assignment.clear() << format::kRunVariable << "=";
  if (refused_calls != 0) assignment << "!" << refused_calls << " ";
  format::append_run_value(assignment, run, first_path.view());
}

char* run_assignment() {
  return assignment.data();
}

OpenTrace::OpenTrace() {
  if (run.startup_fd < 0) open_trace(borrowed_);
}

long OpenTrace::fd() const {
  return run.startup_fd >= 0 ? run.startup_fd : borrowed_.fd();
}

Extent add_extent(const OpenTrace& file, size_t bytes) {
  const uint64_t offset = load(header->start_ns) == seal ? claim(file, bytes) : 0;
  if (offset == 0) return {};
  return {static_cast<format::ExtentHeader*>(map_view(file.fd(), offset, bytes)),
          {static_cast<uint32_t>(offset / kBlockBytes), static_cast<uint32_t>(bytes / kBlockBytes)}};
}

void commit_extent(const Extent& extent, uint32_t process_id) {
  store(extent.header->process_id, process_id);
  extent.header->size_bytes = extent.bytes();
  store(extent.header->magic, format::kExtentMagic);
}

Extent map_extent(const OpenTrace& file, format::ExtentPlace place) {
  Extent extent{nullptr, place};
  const uint64_t offset = uint64_t{place.offset} * kBlockBytes;
  if (offset == 0 || place.size == 0 || extent.bytes() > kReserveBytes ||
      offset + extent.bytes() > load(header->used_bytes))
    return {};
  extent.header = static_cast<format::ExtentHeader*>(map_view(file.fd(), offset, extent.bytes()));
  return extent;
}

void keep_headroom() {
  if (free_bytes() < kHeadroomBytes / 2) grow_ahead(kHeadroomBytes);
}

void keep_reserve() {
  const bool is_kept = (load(header->flags) & format::kKeepReserve) != 0;
  if (is_kept && free_bytes() >= kReserveBytes / 2) return;
  set_bits(header->flags, format::kKeepReserve);
  grow_ahead(kReserveBytes);
}

}  // namespace libstat::trace
