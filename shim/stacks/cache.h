// A lock-free cache from a hash to a small value that is not 0. An entry is one word: the value, and the
// hash's low bits. A cache that fills up starts again in a larger table, so nothing is ever rehashed.
#pragma once

#include "shim/platform/atomic.h"
#include "shim/platform/pages.h"

namespace libstat {

template <unsigned kValueBits>
class Cache {
  static constexpr size_t kProbeCount = 4;
  static constexpr unsigned kTagBits = 64 - kValueBits;
  static constexpr uint64_t kTagMask = (uint64_t{1} << kTagBits) - 1;

 public:
  // The cache as it is now, for a run of look-ups.
  class Table {
   public:
    // 0 if it is not there.
    [[gnu::always_inline]] [[nodiscard]] uint32_t find(uint64_t hash) const {
      const uint64_t* entries = entries_for(hash);
      const uint64_t entry = load(*entries);
      if (matches(entry, hash)) [[likely]]
        return static_cast<uint32_t>(entry >> kTagBits);
      return find_further(entries, hash);
    }

   private:
    friend Cache;
    Table(uint64_t* entries, unsigned bits) : entries_(entries), shift_(64 - bits) {}
    static bool matches(uint64_t entry, uint64_t hash) { return (entry & kTagMask) == (hash & kTagMask); }
    [[gnu::always_inline]] static uint32_t find_further(const uint64_t* entries, uint64_t hash) {
      for (size_t i = 1; i < kProbeCount; i++) {
        if (const uint64_t entry = load(entries[i]); matches(entry, hash))
          return static_cast<uint32_t>(entry >> kTagBits);
      }
      return 0;
    }
    [[nodiscard]] uint64_t* entries_for(uint64_t hash) const { return entries_ + (hash >> shift_); }

    uint64_t* entries_;
    unsigned shift_;
  };

  Table table() {
    const unsigned growth_count = load(growth_count_);
    return {growth_count == 0 ? first_ : later_[growth_count - 1], bits_after(growth_count)};
  }

  void insert(uint64_t hash, uint32_t value) {
    const uint64_t count = fetch_add(insertion_count_, 1);
    const unsigned growth_count = load(growth_count_);
    // Only one thread sees this count.
    if (growth_count < kMaxGrowths && count == size_t{1} << (bits_after(growth_count) - 1))
      grow(growth_count);
    uint64_t* entries = table().entries_for(hash);
    size_t slot = 0;
    while (slot < kProbeCount && load(entries[slot]) != 0) slot++;
    store(entries[slot < kProbeCount ? slot : count % kProbeCount],
          uint64_t{value} << kTagBits | (hash & kTagMask));
  }

 private:
  static constexpr unsigned kFirstBits = 10, kMaxGrowths = 3;
  static constexpr unsigned bits_after(unsigned growth_count) { return kFirstBits + 3 * growth_count; }

  // Other threads may still be reading the old table, so it stays mapped.
  void grow(unsigned growth_count) {
    const size_t bytes = ((size_t{1} << bits_after(growth_count + 1)) + kProbeCount) * sizeof(uint64_t);
    if ((later_[growth_count] = static_cast<uint64_t*>(map_sparse(bytes))) == nullptr) return;
    store(growth_count_, growth_count + 1);
  }

  unsigned growth_count_ = 0;
  uint64_t* later_[kMaxGrowths]{};
  uint64_t insertion_count_ = 0;
  // Static, so that a short process needs no system call for it.
  uint64_t first_[(size_t{1} << kFirstBits) + kProbeCount]{};
};

}  // namespace libstat
