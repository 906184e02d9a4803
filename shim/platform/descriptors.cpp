#include "shim/platform/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <utility>

#include "shim/platform/atomic.h"
#include "shim/platform/per_image.h"
#include "shim/platform/threading.h"

namespace libstat {
namespace {

// Programs have no use for these together on a file that they read, so they mark it as ours.
constexpr int kLoanMark = O_APPEND | O_NONBLOCK | O_NOFOLLOW;

// How long other threads keep clear after a change, and after one whose number the program may count on.
constexpr uint64_t kShortQuietNs = 100 * kMicrosecond, kLongQuietNs = 20 * kMillisecond;
// Changes this close together are taken for a loop.
constexpr uint64_t kRepeatNs = 5 * kMillisecond;
// How far below the limit descriptors must still be free.
constexpr rlim_t kSpareDescriptors = 64;

struct Changes {
  uint64_t last_ns = 0, quiet_until_ns = 0;
  bool is_lone_fork = false;  // libc counts it as threaded if its parent was
};
LIBSTAT_PER_IMAGE constinit Changes changes;
constinit thread_local uint64_t own_quiet_until_ns = 0, own_precedence_until_ns = 0;
// Outlives a fork, for close_inherited_loan().
long last_shared_loan = -1;

bool is_alone() {
  return is_single_threaded() || load(changes.is_lone_fork);
}

bool is_loan_mark(long flags) {
  return flags >= 0 && (flags & kLoanMark) == kLoanMark && (flags & O_ACCMODE) != O_WRONLY;
}

bool has_loan_mark(long fd) {
  const long flags = Kernel::call(SYS_fcntl, fd, F_GETFL);
  // Any other error is a sandbox's.
  return flags < 0 ? flags != -EBADF : is_loan_mark(flags);
}

// The kernel hands out the lowest free number, so a program near its limit has taken those just below it.
bool has_spare_descriptors() {
  constexpr rlim_t kProbes = 8, kFreeNeeded = 2;
  rlimit files{};
  if (Kernel::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &files) != 0) return true;
  const rlim_t first = files.rlim_cur - std::min(kSpareDescriptors, files.rlim_cur / 2);
  rlim_t free_count = 0;
  for (rlim_t fd = first; fd < std::min(first + kProbes, files.rlim_cur) && free_count < kFreeNeeded; fd++) {
    if (Kernel::call(SYS_fcntl, fd, F_GETFD) < 0) free_count++;
  }
  return free_count == kFreeNeeded;
}

}  // namespace

bool BorrowedFile::open(const char* path, int flags) {
  close();
  // The quiet time is read last, to leave another thread the least time to start one.
  if (!is_alone() && (!has_spare_descriptors() || is_descriptor_wanted(now_ns()))) return false;
  fd_ = Kernel::call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | kLoanMark);
  if (fd_ >= 0 && !is_alone()) store(last_shared_loan, fd_);
  return fd_ >= 0;
}

void BorrowedFile::close() {
  if (const long own = fd(); own >= 0) Kernel::call(SYS_close, own);
  if (fd_ >= 0) replace(last_shared_loan, fd_, -1);
  fd_ = -1;
}

long BorrowedFile::fd() const {
  return fd_ >= 0 && (is_alone() || has_loan_mark(fd_)) ? fd_ : -1;
}

bool is_descriptor_wanted(uint64_t now_ns) {
  const uint64_t quiet_until_ns = load(changes.quiet_until_ns);
  return now_ns < quiet_until_ns && quiet_until_ns != own_quiet_until_ns && now_ns >= own_precedence_until_ns;
}

void take_precedence_for_descriptor() {
  own_precedence_until_ns = now_ns() + kLongQuietNs;
}

void note_descriptor_change(int lowest) {
  const uint64_t time_ns = now_ns();
  // A program counts on getting a standard stream back, or the first free number if it keeps asking for it.
  const bool is_counted_on =
      lowest <= STDERR_FILENO || (lowest == STDERR_FILENO + 1 && time_ns - load(changes.last_ns) < kRepeatNs);
  store(changes.last_ns, time_ns);
  const uint64_t until_ns = time_ns + (is_counted_on ? kLongQuietNs : kShortQuietNs);
  if (raise_to(changes.quiet_until_ns, until_ns)) own_quiet_until_ns = until_ns;
}

void note_second_thread() {
  store(changes.is_lone_fork, false);
}

void close_inherited_loan() {
  changes.is_lone_fork = true;
  const long fd = std::exchange(last_shared_loan, -1);
  if (fd >= 0 && is_loan_mark(Kernel::call(SYS_fcntl, fd, F_GETFL))) Kernel::call(SYS_close, fd);
}

}  // namespace libstat
