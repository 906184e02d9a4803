#pragma once

#include <algorithm>
#include <cstdint>

#include "shim/platform/atomic.h"

namespace libstat {

// Holds some work to one part in kParts of elapsed time. What is not spent is saved, up to kMaxSavedNs.
// Threads may race on it: it only steers.
template <uint64_t kParts, uint64_t kMaxSavedNs>
class Budget {
 public:
  void start(uint64_t now_ns, uint64_t advance_ns) {
    paid_until_ns_ = static_cast<int64_t>(now_ns - advance_ns * kParts);
  }

  // Negative when overspent.
  [[nodiscard]] int64_t credit_ns(uint64_t now_ns) const {
    return std::min<int64_t>(
        (static_cast<int64_t>(now_ns) - load(paid_until_ns_)) / static_cast<int64_t>(kParts), kMaxSavedNs);
  }

  // Debt is limited like savings, so that one slow piece of work does not stop the rest for long.
  void spend(uint64_t now_ns, uint64_t cost_ns) {
    const int64_t left_ns =
        std::max<int64_t>(credit_ns(now_ns), -kMaxSavedNs) - static_cast<int64_t>(cost_ns);
    store(paid_until_ns_, static_cast<int64_t>(now_ns) - left_ns * static_cast<int64_t>(kParts));
  }

 private:
  int64_t paid_until_ns_ = 0;
};

}  // namespace libstat
