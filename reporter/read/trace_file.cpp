#include "reporter/read/trace_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/kernel.h"
#include "reporter/read/live.h"
#include "shim/format/users.h"

namespace libstat {
namespace {

constexpr int kWriterWaitMs = 1000;

struct stat status_of(const Descriptor& file) {
  struct stat result {};
  fstat(file.get(), &result);
  return result;
}

bool is_locked(const Descriptor& file) {
  struct flock whole_file {};
  whole_file.l_type = F_WRLCK;
  return fcntl(file.get(), F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
}

void fail_on_lost_page(int /*signal*/) {
  constexpr std::string_view kMessage =
      "statreport: a file shrank or failed while it was being read; try again\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(2);
}

// Some of what happened during the reading was seen and some was not, such as a child's end without its
// image. Later times are those of another clock, and stay.
void drop_events_since(uint64_t start_ns, Trace& trace) {
  const uint64_t end_ns = monotonic_now_ns();
  const auto is_recent = [&](uint64_t time_ns) { return time_ns > start_ns && time_ns <= end_ns; };
  std::erase_if(trace.images, [&](const Image& image) { return is_recent(image.process.at_load.time_ns); });
  for (Image& image : trace.images) {
    std::erase_if(image.children,
                  [&](const RecordedChild& child) { return is_recent(child.record.start_ns); });
    for (RecordedChild& child : image.children) {
      if (is_recent(child.record.end_ns)) child.record.end_ns = 0;
    }
  }
}

Trace parse_mapped(const Descriptor& file, const std::string& path) {
  const bool in_use = is_locked(file) || format::is_used_without_lock<DirectKernel>(file.get());
  const uint64_t start_ns = monotonic_now_ns();
  const auto size = static_cast<size_t>(status_of(file).st_size);
  if (size == 0) return parse_trace({}, path);
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_system_error(path);
  const auto unmap = [size](void* pages) { munmap(pages, size); };
  const std::unique_ptr<void, decltype(unmap)> mapping(start, unmap);
  std::signal(SIGBUS, fail_on_lost_page);
  Trace trace = parse_trace({static_cast<const std::byte*>(start), size}, path, in_use);
  if (in_use) drop_events_since(start_ns, trace);
  return trace;
}

Trace parse_piped(const Descriptor& pipe, const std::string& path) {
  pollfd writer{pipe.get(), POLLIN, 0};
  poll(&writer, 1, kWriterWaitMs);
  fcntl(pipe.get(), F_SETFL, 0);
  std::vector<std::byte> bytes;
  std::byte chunk[1 << 16];
  while (const ssize_t count = read(pipe.get(), chunk, sizeof chunk)) {
    if (count < 0) throw_system_error(path);
    bytes.insert(bytes.end(), chunk, chunk + count);
    if (bytes.size() >= format::kBlockBytes) require_trace_header(bytes, path);
    if (bytes.size() > kMaxInputBytes)
      throw Error(path + ": a pipe may carry 4 GiB at most; save it to a file");
  }
  return parse_trace(bytes, path);
}

}  // namespace

Trace read_trace_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe that has no writer would never return.
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const mode_t mode = status_of(file).st_mode;
  if (S_ISFIFO(mode)) return parse_piped(file, path);
  if (S_ISDIR(mode)) throw Error(path + ": is a directory; name a trace in it");
  if (!S_ISREG(mode)) throw Error(path + ": is a device; name a trace file");
  return parse_mapped(file, path);
}

}  // namespace libstat
