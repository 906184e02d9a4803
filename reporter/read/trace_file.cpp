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

namespace libstat {
namespace {

constexpr int kWriterWaitMs = 1000;

class InputDescriptor {
 public:
  // Without O_NONBLOCK, opening a pipe that has no writer would never return.
  explicit InputDescriptor(const std::string& path)
      : fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {
    if (fd_ < 0) throw_system_error(path);
  }
  InputDescriptor(const InputDescriptor&) = delete;
  InputDescriptor& operator=(const InputDescriptor&) = delete;
  ~InputDescriptor() { close(fd_); }

  [[nodiscard]] int get() const { return fd_; }

  [[nodiscard]] struct stat status() const {
    struct stat result {};
    fstat(fd_, &result);
    return result;
  }

  [[nodiscard]] bool is_locked() const {
    struct flock whole_file {};
    whole_file.l_type = F_WRLCK;
    return fcntl(fd_, F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
  }

 private:
  int fd_;
};

void fail_on_lost_page(int /*signal*/) {
  constexpr std::string_view kMessage =
      "statreport: a file shrank or failed while it was being read; try again\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(2);
}

Trace parse_mapped(const InputDescriptor& file, const std::string& path) {
  const auto size = static_cast<size_t>(file.status().st_size);
  if (size == 0) return parse_trace({}, path);
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_system_error(path);
  const auto unmap = [size](void* pages) { munmap(pages, size); };
  const std::unique_ptr<void, decltype(unmap)> mapping(start, unmap);
  std::signal(SIGBUS, fail_on_lost_page);
  Trace trace = parse_trace({static_cast<const std::byte*>(start), size}, path);
  // A file that has grown since it was mapped is not truncated.
  trace.truncated = trace.truncated && trace.header.used_bytes > static_cast<uint64_t>(file.status().st_size);
  return trace;
}

Trace parse_piped(const InputDescriptor& pipe, const std::string& path) {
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

TraceFile read_trace_file(const std::string& path) {
  const InputDescriptor file(path);
  const mode_t mode = file.status().st_mode;
  if (S_ISFIFO(mode)) return {parse_piped(file, path)};
  if (S_ISDIR(mode)) throw Error(path + ": is a directory; name a trace in it");
  if (!S_ISREG(mode)) throw Error(path + ": is a device; name a trace file");
  const bool in_use = file.is_locked();
  return {parse_mapped(file, path), in_use};
}

}  // namespace libstat
