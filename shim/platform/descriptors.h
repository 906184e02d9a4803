// The shim keeps no descriptor open, but it borrows one for some microseconds to read /proc or grow the
// trace. Nobody waits for that, so it borrows only when no other thread is likely to miss the number.
#pragma once

#include <climits>
#include <utility>

#include "shim/platform/kernel.h"

namespace libstat {

// Only inside a critical section, where no jump or cancellation can leave it open.
class BorrowedFile {
 public:
  BorrowedFile() = default;
  BorrowedFile(const char* path, int flags) { open(path, flags); }
  BorrowedFile(const BorrowedFile&) = delete;
  BorrowedFile& operator=(const BorrowedFile&) = delete;
  ~BorrowedFile() { close(); }

  bool open(const char* path, int flags);
  void close();
  // The caller closes it instead.
  long release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

  // For one system call. -1 if another thread has closed or replaced it meanwhile.
  [[nodiscard]] long fd() const;

 private:
  long fd_ = -1;
};

// Whether another thread has just closed a descriptor, and may expect its next open to give the same number.
// BorrowedFile::open() fails then, and also when the program is near its limit of descriptors.
bool is_descriptor_wanted(uint64_t now_ns);
// For a thread that is about to end the image, or its access to files, and cannot borrow later.
void take_precedence_for_descriptor();

// Before a call of the program's that closes, replaces or copies descriptors. `lowest` is the lowest number
// that it frees.
void note_descriptor_change(int lowest = INT_MAX);

// In a fork's child, which has one thread, and may have been made while another had a descriptor on loan.
void close_inherited_loan();
void note_second_thread();

}  // namespace libstat
