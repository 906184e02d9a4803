// The record that one thread counts in. Only that thread writes its counters, with plain stores, and
// it may be killed or read between any two of them, so each total is stored in a way that cannot tear.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>

#include "shim/format/file.h"

namespace libstat::format {

// Size class c holds the sizes whose std::bit_width is c: 0, 1, 2-3, 4-7... The last has no upper end.
inline constexpr size_t kLargeBytes = size_t{128} << 10;
inline constexpr size_t kSmallClassCount = std::bit_width(kLargeBytes);
inline constexpr size_t kClassCount = 34;

constexpr size_t class_of(size_t bytes) {
  return std::min<size_t>(std::bit_width(bytes), kClassCount - 1);
}

// A total kept as `limit - room`, so that one subtraction both counts and tests for the limit.
// Both words change in one 16-byte access.
struct alignas(16) Gauge {
  int64_t limit;
  int64_t room;

  using Both [[gnu::vector_size(16), gnu::may_alias]] = int64_t;
  void set(int64_t new_limit, int64_t new_room) {
    *reinterpret_cast<volatile Both*>(this) = Both{new_limit, new_room};
  }
  [[nodiscard]] Gauge load() const {
    const Both both = *reinterpret_cast<const volatile Both*>(this);
    return {both[0], both[1]};
  }
  [[nodiscard]] int64_t value() const {
    return static_cast<int64_t>(static_cast<uint64_t>(limit) - static_cast<uint64_t>(room));
  }
};

struct Tally {
  uint64_t count;
  uint64_t bytes;
};

// Allocations by size. A small one adds kOneCall + size to its class's `pending` word, which starts
// negative and asks for a sample when it no longer is.
struct SizeCounters {
  static constexpr int kCallShift = 30;
  static constexpr int64_t kOneCall = int64_t{1} << kCallShift;

  int64_t pending[kSmallClassCount];
  Tally settled[kClassCount];
  // While `sequence` is odd, `changing_class` is being rewritten, and `changing` holds its total.
  uint32_t sequence;
  uint32_t changing_class;
  Tally changing;

  // Both words change in one store, so a kill cannot part them.
  void add_large(size_t bytes) {
    using Both [[gnu::vector_size(16), gnu::may_alias, gnu::aligned(8)]] = uint64_t;
    Tally& tally = settled[class_of(bytes)];
    *reinterpret_cast<volatile Both*>(&tally) = *reinterpret_cast<Both*>(&tally) + Both{1, bytes};
  }

  // For the owner, or for a copy that nothing writes to.
  [[nodiscard]] Tally total(size_t size_class) const {
    if (sequence % 2 != 0 && changing_class == size_class) return changing;
    const int64_t word = size_class < kSmallClassCount ? pending[size_class] : 0;
    return {settled[size_class].count + static_cast<uint64_t>(word >> kCallShift),
            settled[size_class].bytes + static_cast<uint64_t>(word & (kOneCall - 1))};
  }

  // For anyone else. The owner rewrites a class rarely, so a retry almost never repeats.
  [[nodiscard]] Tally total_while_running(size_t size_class) const {
    Tally tally{};
    for (int tries = 0; tries < 1000; tries++) {
      const uint32_t before = __atomic_load_n(&sequence, __ATOMIC_ACQUIRE);
      tally = total(size_class);
      std::atomic_thread_fence(std::memory_order_acquire);
      if (before == __atomic_load_n(&sequence, __ATOMIC_RELAXED)) break;
    }
    return tally;
  }
};

// A realloc of a block is one free and one allocation, in one call. So
//   calls = allocations + frees - resize_count,  small calls = calls - large_call_count.
//
// balance.value() is the bytes that this thread allocated less those it freed, and balance.limit is
// the highest that has been since the thread last flushed. So, over all thread records,
//   live = inherited_bytes + sum of balance.value()
//   peak = max(HeapTotals::peak_bytes, live + max(0, balance.room) of each)
// and where a thread's own term wins, the slop at the peak has its slop_at_limit_bytes for its slop_bytes.
struct HeapCounters {
  Gauge balance;
  Gauge frees;
  int64_t slop_bytes;
  int64_t slop_at_limit_bytes;
  uint64_t copied_bytes;
  uint64_t resize_count;
  uint64_t large_call_count;
  SizeCounters sizes;
};

enum class SyncKind : uint32_t { mutex, rwlock, spinlock, condition, semaphore, barrier, futex };
inline constexpr size_t kSyncKindCount = 7;

struct SyncCounters {
  uint64_t count;            // completed acquisitions or waits
  uint64_t contended_count;  // those whose first try failed; always 0 for condition, barrier and futex
  uint64_t wait_ns;          // waits that timed out are included
  uint64_t max_wait_ns;
  uint64_t spin_count;  // failed tries
};

struct SyncTotals {
  SyncCounters kinds[kSyncKindCount];
  uint64_t yield_count;
};

// As last seen. Any field may be kUnknown.
struct ThreadUsage {
  uint64_t cpu_ns;
  uint64_t run_queue_ns;
  uint64_t page_faults;
  uint64_t context_switches;
  uint64_t cpu_migrations;
};

// Past a limit, an ended thread's record passes to a new thread, and `heap` and `sync` count on.
// This is the share of the threads that had it before.
struct EarlierThreads {
  uint64_t thread_count;
  Tally allocated;
  Tally freed;
  uint64_t copied_bytes;
  SyncTotals sync;    // max_wait_ns is not in the present thread's, which restarts
  ThreadUsage usage;  // sums of what was known; not in the present thread's
};

struct ThreadRecord {
  static constexpr RecordKind kKind = RecordKind::thread;
  RecordHeader header;
  int32_t tid;  // 0 if the thread has not started
  SyncKind waiting_kind;
  char name[16];
  uint64_t start_ns;
  uint64_t end_ns;            // 0 if the thread ran as long as its process
  uint64_t waiting_since_ns;  // not 0 during a wait, which is in no total yet
  uint64_t waiting_address;   // names the LockRecord of that wait
  HeapCounters heap;
  SyncTotals sync;
  ThreadUsage usage;  // the first thread's carries over an exec, as Usage does
  EarlierThreads earlier;
};

static_assert(sizeof(ThreadRecord) == 1552, "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
