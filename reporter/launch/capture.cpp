#include "reporter/launch/capture.h"

#include <sys/mman.h>

#include <algorithm>

#include "reporter/files.h"

namespace libstat {

Capture::Capture() : file_(memfd_create("output", MFD_CLOEXEC)) {
  if (fd() < 0) throw_system_error("memfd_create");
}

std::string Capture::text() const {
  const off_t size = lseek(fd(), 0, SEEK_END);
  const off_t kept = std::clamp<off_t>(size, 0, 1 << 16);
  std::string text(static_cast<size_t>(kept), '\0');
  if (pread(fd(), text.data(), text.size(), size - kept) != kept)
    throw_system_error("cannot read a command's output");
  return text;
}

std::optional<std::string> quiet_output(Launch launch) {
  const Capture out;
  const Capture err;
  launch.streams = {-1, out.fd(), err.fd()};
  Child child(launch);
  child.start();
  const int status = child.wait().wait_status;
  if (child.interruption() != 0) die_by(child.interruption());
  if (status != 0 || !err.text().empty()) return std::nullopt;
  return out.text();
}

}  // namespace libstat
