// Where a new trace goes, so that nothing is ever overwritten. The shim and `statreport run` both
// start traces, and each brings its own way to make system calls:
//
//   struct Kernel { static long call(long number, auto... arguments); };  // -errno on failure
//
// A trace is in use while anything holds a lock on it. The lock belongs to the open file, which a
// mapping keeps alive, so it needs no descriptor and ends with the last process, however that dies.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "shim/format/file.h"
#include "shim/format/text.h"
#include "shim/format/users.h"

namespace libstat::format {

// Descendants find their run in this variable: "<start_unix_ns>-<first_pid>:<absolute path>".
// The value "off" turns recording off.
inline constexpr std::string_view kRunVariable = "LIBSTAT_RUN";
inline constexpr std::string_view kDefaultOutput = "trace.bin";

inline constexpr int kTraceOpenFlags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

// The start of FileHeader, which every version of the format shares.
struct RunIdentity {
  uint64_t magic;
  uint32_t version;
  uint32_t flags;
  uint64_t start_unix_ns;
  uint64_t start_ns;
  int32_t first_pid;
};

template <size_t kCapacity>
void append_run_value(Text<kCapacity>& value, const auto& run, std::string_view path) {
  value << run.start_unix_ns << "-" << static_cast<uint64_t>(run.first_pid) << ":" << path;
}

// Turns PATH into the name that a trace takes when it cannot have PATH. `attempt` counts from 0.
inline void append_run_suffix(Path& path, uint64_t start_unix_ns, int32_t pid, uint64_t attempt) {
  path << "." << start_unix_ns / kNanosecondsPerSecond << "-" << static_cast<uint64_t>(pid);
  if (attempt > 0) path << "." << attempt;
}

template <class Kernel>
long lock_trace(long fd, short type) {
  struct flock whole_file {};
  whole_file.l_type = type;
  return Kernel::call(SYS_fcntl, fd, F_OFD_SETLK, &whole_file);
}

// Large, so that it need not be on the stack: keep it in static storage inside a program.
template <class Kernel>
class Placement {
 public:
  FileHeader header{};    // the caller sets first_pid, flags and `launched`; create() sets the rest
  Path path;              // where the trace went
  bool diverted = false;  // the wanted path held something else

  // Returns a locked, appending descriptor of the new trace, or -errno.
  long create(std::string_view pattern, std::string_view program) {
    fill_header();
    if (const long error = expand(pattern, program); error < 0) return error;
    rlimit file_size{};
    // Writing past the limit would raise SIGXFSZ.
    if (Kernel::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &file_size) == 0 &&
        file_size.rlim_cur < sizeof header) {
      return -EFBIG;
    }
    long fd = -EAGAIN;
    for (int tries = 0; fd == -EAGAIN && tries < 8; tries++) fd = take_path();
    diverted = fd == -EAGAIN || fd == -EEXIST;
    if (diverted) fd = with_free_suffix(path, header, [this] { return open_locked(O_CREAT | O_EXCL); });
    return fd < 0 ? fd : write_header(fd);
  }

 private:
  static uint64_t read_clock(clockid_t clock) {
    timespec now{};
    Kernel::call(SYS_clock_gettime, clock, &now);
    return static_cast<uint64_t>(now.tv_sec) * kNanosecondsPerSecond + static_cast<uint64_t>(now.tv_nsec);
  }

  void fill_header() {
    header.magic = kTraceMagic;
    header.version = kTraceVersion;
    header.start_unix_ns = read_clock(CLOCK_REALTIME);
    header.start_ns = read_clock(CLOCK_MONOTONIC);
    header.start_ns -= read_clock_shift<Kernel>().value_or(ClockShift{}).monotonic_ns;
    header.used_bytes = header.capacity_bytes = sizeof header;
    utsname names{};
    Kernel::call(SYS_uname, &names);
    std::memcpy(header.host, names.nodename, sizeof names.nodename);
    constexpr size_t kBootIdBytes = 36;
    read_small_file<Kernel>("/proc/sys/kernel/random/boot_id", {header.boot_id, kBootIdBytes});
  }

  long expand(std::string_view pattern, std::string_view program) {
    if (pattern.empty()) pattern = kDefaultOutput;
    program.remove_prefix(program.rfind('/') + 1);
    path.clear();
    if (pattern[0] != '/') {
      const long size = Kernel::call(SYS_getcwd, path.data(), Path::capacity());
      if (size < 0) return size;
      if (path.data()[0] != '/') return -ENOENT;
      path.resize(size == 2 ? 0 : static_cast<size_t>(size - 1)) << "/";
    }
    for (size_t i = 0; i < pattern.size(); i++) {
      const char code = pattern[i] == '%' && i + 1 < pattern.size() ? pattern[i + 1] : '\0';
      if (code == 'p') path << static_cast<uint64_t>(header.first_pid);
      if (code == 'h') path << header.host;
      if (code == 'e') path << program;
      if (code != 'p' && code != 'h' && code != 'e') path << std::string_view(&pattern[i], 1);
      if (code == 'p' || code == 'h' || code == 'e' || code == '%') i++;
    }
    return path.overflowed() ? -ENAMETOOLONG : 0;
  }

  static long with_free_suffix(Path& name, const auto& run, const auto& try_name) {
    const size_t size = name.view().size();
    long result = -EEXIST;
    for (uint64_t attempt = 0; result == -EEXIST && attempt < 1000; attempt++) {
      append_run_suffix(name.resize(size), run.start_unix_ns, run.first_pid, attempt);
      result = name.overflowed() ? -ENAMETOOLONG : try_name();
    }
    return result;
  }

  // -EEXIST if the file is in use. Where the file system has no locks, only a new file is safe.
  long open_locked(int flags) {
    const long fd = Kernel::call(SYS_openat, AT_FDCWD, path.c_str(), flags | kTraceOpenFlags, 0600);
    if (fd < 0) return fd;
    const long locked = lock_trace<Kernel>(fd, F_WRLCK);
    if (locked == 0 || (locked != -EAGAIN && locked != -EACCES && (flags & O_EXCL) != 0)) return fd;
    Kernel::call(SYS_close, fd);
    return -EEXIST;
  }

  // -EAGAIN if the path has changed and is worth another try; -EEXIST if it is not ours to take.
  long take_path() {
    struct stat named {};
    const bool exists = stat_path(named);
    // Merely opening a device or a pipe can have effects.
    if (exists && !S_ISREG(named.st_mode)) return -EEXIST;
    const long fd = open_locked(exists ? 0 : O_CREAT | O_EXCL);
    if (fd < 0) return exists ? -EEXIST : fd;

    struct stat opened {};
    const bool is_still_there =
        Kernel::call(SYS_fstat, fd, &opened) == 0 && stat_path(named) && named.st_ino == opened.st_ino;
    const bool is_empty = is_still_there && opened.st_size == 0;
    if (is_empty && (!exists || opened.st_uid == Kernel::call(SYS_geteuid))) return fd;
    const bool is_worth_retrying = !is_still_there || move_finished_trace(fd);
    Kernel::call(SYS_close, fd);
    return is_worth_retrying ? -EAGAIN : -EEXIST;
  }

  bool stat_path(struct stat& status) {
    return Kernel::call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
  }

  bool move_finished_trace(long fd) {
    RunIdentity old{};
    if (Kernel::call(SYS_pread64, fd, &old, sizeof old, 0) != sizeof old || old.magic != kTraceMagic ||
        is_used_without_lock<Kernel>(fd))
      return false;
    aside_.clear() << path.view();
    return with_free_suffix(aside_, old, [this] {
             const long moved = Kernel::call(SYS_renameat2, AT_FDCWD, path.c_str(), AT_FDCWD, aside_.c_str(),
                                             RENAME_NOREPLACE);
             if (moved != -EINVAL) return moved;
             // NFS cannot rename without replacing, but it can link.
             const long linked =
                 Kernel::call(SYS_linkat, AT_FDCWD, path.c_str(), AT_FDCWD, aside_.c_str(), 0);
             return linked < 0 ? linked : Kernel::call(SYS_unlinkat, AT_FDCWD, path.c_str(), 0);
           }) == 0;
  }

  long write_header(long fd) {
    // Whatever the umask, or the mode of a file that was there, descendants can join and nobody else can
    // read.
    Kernel::call(SYS_fchmod, fd, 0600);
    const long written = Kernel::call(SYS_write, fd, &header, sizeof header);
    if (written == sizeof header) {
      lock_trace<Kernel>(fd, F_RDLCK);
      return fd;
    }
    Kernel::call(SYS_ftruncate, fd, 0);
    Kernel::call(SYS_close, fd);
    return written < 0 ? written : -ENOSPC;
  }

  Path aside_;
};

}  // namespace libstat::format
