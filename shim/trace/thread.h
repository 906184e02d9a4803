// What the shim knows about a thread, apart from the counts in its record.
#pragma once

#include <algorithm>

#include "shim/format/stacks.h"
#include "shim/platform/kernel.h"
#include "shim/trace/records.h"

namespace libstat {

// A stretch of the side table that lies in one piece, so that the hot path needs no radix walk. Its start
// is in thread-local storage, one load nearer. Its length is in the Thread, where a fork wipes it.
struct Window {
  uintptr_t first_cell;
  int8_t* cells;
};
enum WindowKind : size_t {
  kChunkAllocations,
  kChunkFrees,
  kSizedAllocations,
  kSizedFrees,
  kLargeEntries,
  kWindowKindCount
};

// Timed allocator calls, each weighted by the number of calls that it stands for.
struct CallTimes {
  uint64_t weight;
  int64_t weighted_ticks;
  uint64_t outlier_ticks;  // what very long calls took beyond a cap, which counts once
  uint64_t max_ticks;
};

// A few consecutive calls that are about to be timed.
struct Burst {
  uint32_t calls_left;
  uint32_t weight;
  int64_t head_start_ticks;  // of the next call: see time_header_read()
};

// Lives in memory that a fork wipes, however it was made. Zeros close the windows, so the child's first
// call leaves the hot path before it can count into its parent's record.
struct alignas(64) Thread {
  format::ThreadRecord* record;
  uintptr_t window_cells[kWindowKindCount];
  int64_t allowance_bytes;  // how far the balance may move unpublished
  int64_t publish_above_bytes;

  uint32_t window_moves;  // memory/side_table

  // timeline/ledger
  int64_t published_bytes, published_slop_bytes, published_limit_bytes;
  int64_t run_bytes;  // the unpublished part of the balance that a run of large calls made
  uint32_t overflow_count;
  uint64_t overflows_since_ns, published_ns, summed_tick_ns;

  // heap/sampler
  uint64_t random;
  uint32_t armed_calls[format::kSmallClassCount];     // 0 if the class has drawn nothing yet
  uint32_t sample_weights[format::kSmallClassCount];  // 0 if the armed call is only a heartbeat
  uint32_t calls_per_burst, armed_frees;
  uint64_t burst_ns, settled_count, gap_epoch;
  uintptr_t known_arena;

  // stacks/sites
  const void* latest_blocks[format::kShortLifeAllocations + 1];  // of those sampled
  uint64_t latest_block_count;

  // heap/call_timer
  Burst allocation_burst, free_burst;
  CallTimes allocation_times, free_times, large_times;
  uint32_t large_calls_per_timing, untimed_large_calls;
  bool has_rapid_large_calls;
  uint64_t large_timed_ns, large_coarse_ns;

  uint64_t profiler_ns, routine_work_count, last_work_ns;

  // process/threads
  Thread* next;
  Thread* next_ended;
  unsigned long id;  // its pthread_t
  void* (*routine)(void*);
  void* argument;
  size_t stack_bytes;
};

// Stands in until a thread is attached. Never written.
inline constinit Thread unattached_thread{};

// Every Thread of this image, newest first. None is ever removed.
inline Thread* all_threads = nullptr;

// Requests under a gate take that hot path. Which are open depends on the allocator: see heap/allocator.cpp.
struct Gates {
  size_t chunk_bytes;
  size_t learned_bytes;   // the size tells the usable size
  size_t measured_bytes;  // the allocator has to be asked
};
inline Gates open_gates{};
// Apart from Local, or the compiler saves that address across the real call at the cost of a register.
inline constinit thread_local Gates gates{};

enum class Inside : uint8_t { program, allocator, shim };

struct Local {
  Thread* thread = &unattached_thread;
  format::HeapCounters* counters = nullptr;  // the thread's, while any of its windows is open
  Window windows[kWindowKindCount]{};
  uint64_t bit_scan_flip = 0;
  Inside inside = Inside::program;
  bool was_adopted = false;
  bool is_shared = false;                   // with a clone that has no thread-local storage of its own
  uintptr_t stack_low = 0, stack_high = 0;  // 0 if unknown
};
inline constinit thread_local Local local;

// Whether it lies on the thread's own stack, with more than `room_bytes` below it.
inline bool is_on_own_stack(uintptr_t address, size_t room_bytes = 0) {
  return address > local.stack_low + room_bytes && address < local.stack_high;
}

inline void update_gates() {
  const Thread& thread = *local.thread;
  const bool open =
      local.inside == Inside::program && thread.record != nullptr && thread.allocation_burst.calls_left == 0;
  gates = open ? open_gates : Gates{};
}

// Starts the shim, a fork's image or the thread, whichever is due. Null if nothing is being recorded.
// Every layer needs it, and it needs every layer: shim/start.cpp defines it.
Thread* attach_thread();

inline Thread* current_thread() {
  return local.thread->record != nullptr ? local.thread : attach_thread();
}

// Null for the shim's own calls, and those of an allocator in the middle of one of the program's.
inline Thread* program_thread() {
  Thread* thread = current_thread();
  return local.inside == Inside::program ? thread : nullptr;
}

// For a sample that could as well be left out. Two tasks with one storage must not both work in it.
inline Thread* sampling_thread() {
  Thread* thread = program_thread();
  return local.is_shared ? nullptr : thread;
}

// While one lives, hooks that are reached again know that the call is not the program's.
class InsideScope {
 public:
  explicit InsideScope(Inside inside) : outer_(local.inside) {
    gates = {};
    local.inside = inside;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  InsideScope(const InsideScope&) = delete;
  InsideScope& operator=(const InsideScope&) = delete;
  ~InsideScope() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    local.inside = outer_;
    update_gates();
  }
  [[nodiscard]] bool nested() const { return outer_ == Inside::shim; }

 private:
  Inside outer_;
};

// A piece of the shim's own work, whose time goes to the profiler.
class Work : public InsideScope {
 public:
  explicit Work(Thread& owner) : InsideScope(Inside::shim), thread(owner), start_ns(now_ns()) {}
  // For work that comes with every allocation, where reading the clock each time would add a fifth.
  // Only some of it is timed, and the rest makes do with an older time.
  Work(Thread& owner, bool is_routine)
      : InsideScope(Inside::shim), thread(owner), weight_(is_routine ? routine_weight(owner) : 1) {
    start_ns = owner.last_work_ns = weight_ != 0 ? now_ns() : std::max(owner.last_work_ns, coarse_now_ns());
  }
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    if (!nested() && weight_ != 0) thread.profiler_ns += weight_ == 1 ? elapsed_ns() : routine_ns();
  }

  // Anything longer was spent off the CPU, unless it was measured with the CPU clock and set aside.
  [[nodiscard]] uint64_t elapsed_ns() const {
    return std::min(now_ns() - start_ns - set_aside_ns, 300 * kMicrosecond);
  }

  Thread& thread;
  uint64_t start_ns = 0;
  uint64_t set_aside_ns = 0;

 private:
  // A prime, so as not to fall in step with the program.
  static constexpr uint64_t kRoutineStride = 13;

  [[nodiscard]] uint64_t routine_ns() const {
    const uint64_t own_ns = elapsed_ns();
    return (own_ns - std::min(own_ns, clocks.read_cost_ns)) * weight_;
  }

  static uint64_t routine_weight(Thread& owner) {
    return ++owner.routine_work_count % kRoutineStride == 0 ? kRoutineStride : 0;
  }

  const uint64_t weight_ = 1;
};

}  // namespace libstat
