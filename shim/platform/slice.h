#pragma once

#include "shim/format/file.h"
#include "shim/platform/kernel.h"

namespace libstat {

// The CPU time that one hook may give to a long job, which then goes on in a later hook.
class Slice {
 public:
  // On a slow machine, work that usually fits in `length_ns` may take up to `longest_ns`.
  Slice(uint64_t length_ns, uint64_t longest_ns)
      : length_ns_(length_ns), longest_ns_(longest_ns), check_at_ns_(start_ns_ + length_ns) {}

  [[nodiscard]] Slice stretched() const {
    Slice longer = *this;
    longer.length_ns_ = longest_ns_;
    return longer;
  }

  [[nodiscard]] uint64_t length_ns() const { return length_ns_; }

  [[nodiscard]] uint64_t spent_ns() const {
    const uint64_t elapsed_ns = now_ns() - start_ns_;
    if (start_cpu_ns_ == format::kUnknown) return elapsed_ns;
    return std::min(elapsed_ns, cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns_);
  }

  // The CPU clock takes a system call, so it is asked only when the other says that time is up.
  bool has_time() {
    if (now_ns() < check_at_ns_) return true;
    const uint64_t left_ns = length_ns_ - std::min(length_ns_, spent_ns());
    check_at_ns_ = now_ns() + left_ns;
    return left_ns > 0;
  }

 private:
  uint64_t start_ns_ = now_ns();
  uint64_t start_cpu_ns_ = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  uint64_t length_ns_, longest_ns_, check_at_ns_;
};

}  // namespace libstat
