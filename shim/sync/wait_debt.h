// The time that threads have waited for one lock, and that no holder has been charged with yet.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shim/platform/atomic.h"

namespace libstat {

// The debt is `waiters * now - offset`, so it grows while nobody touches it. Both numbers share one word.
// The offset wraps round, which is harmless while the debt is under 100 days.
class WaitDebt {
 public:
  [[nodiscard]] bool is_clear() const { return load(word_) == 0; }
  [[nodiscard]] uint64_t waiter_count() const { return load(word_) & kCountMask; }

  void join(uint64_t now_ns) { fetch_add(word_, ticks(now_ns) + 1); }
  // What the waiter ran up stays owed.
  void leave(uint64_t now_ns) { fetch_add(word_, -(ticks(now_ns) + 1)); }

  // Takes the debt, but no more than the present waiters have run up since `since_ns`, unless that is 0.
  uint64_t claim(uint64_t now_ns, uint64_t since_ns = 0) {
    for (;;) {
      const uint64_t word = load(word_);
      const uint64_t waiters = word & kCountMask;
      auto owed = static_cast<int64_t>(waiters * ticks(now_ns) - (word - waiters));
      if (since_ns != 0)
        owed = std::min(owed, static_cast<int64_t>(waiters * (ticks(now_ns) - ticks(since_ns))));
      // Another thread read the clock later, but came here first.
      if (owed < 0 && waiters != 0) return 0;
      if (replace(word_, word, word + static_cast<uint64_t>(owed)))
        return static_cast<uint64_t>(std::max<int64_t>(owed, 0)) >> kCountBits << kTickShift;
    }
  }

 private:
  static constexpr unsigned kCountBits = 16;
  static constexpr uint64_t kCountMask = (1 << kCountBits) - 1;
  static constexpr unsigned kTickShift = 6;

  // In the offset's place.
  static uint64_t ticks(uint64_t time_ns) { return time_ns >> kTickShift << kCountBits; }

  uint64_t word_ = 0;
};

}  // namespace libstat
