// What the shim knows about a thread, apart from the counts in its record.
#pragma once

#include <algorithm>

#include "shim/format/stacks.h"
#include "shim/heap/sampler_state.h"
#include "shim/heap/timer_state.h"
#include "shim/memory/shadow_state.h"
#include "shim/platform/kernel.h"
#include "shim/process/life_state.h"
#include "shim/sync/sync_state.h"
#include "shim/timeline/batch_state.h"
#include "shim/trace/records.h"

namespace libstat {

// The shim's own time on a thread.
struct Overhead {
  uint64_t profiler_ns, routine_work_count, last_work_ns;
};

// Lives in memory that a fork wipes, however it was made. Zeros close the windows, so the child's first
// call leaves the hot path before it can count into its parent's record.
struct alignas(64) Thread {
  format::ThreadRecord* record;
  trace::ThreadSlot* slot;
  Thread* next;
  // One member for each module, which only that module changes.
  ShadowState shadow;
  BatchState batch;
  SyncState sync;
  SamplerState sampling;
  TimerState timing;
  Overhead overhead;
  LifeState life;
};

// Stands in until a thread is attached. Never written.
inline constinit Thread unattached_thread{};

// Every Thread of this image, newest first. None is ever removed.
extern Thread* all_threads;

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
  format::HeapCounters* counters =
      &closed_slot.record.heap;          // the thread's, while any of its windows is open
  uint8_t* windows[kWindowKindCount]{};  // the first cell of each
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

void run_with_stack_room(void (*function)(const void*), const void* argument);

// For the work of a hook that a signal handler or a coroutine may call with little stack left. There it runs
// in a critical section, and the hook itself needs only a few hundred bytes.
template <class Function>
void with_stack_room(const Function& function) {
  run_with_stack_room([](const void* work) { (*static_cast<const Function*>(work))(); }, &function);
}

inline void update_gates() {
  const Thread& thread = *local.thread;
  const bool open = local.inside == Inside::program && thread.record != nullptr &&
                    thread.timing.allocation_burst.calls_left == 0;
  gates = open ? open_gates : Gates{};
}

// Starts the shim, a fork's image or the thread, whichever is due. Null if nothing is being recorded.
// Every layer needs it, and it needs every layer: shim/start.cpp defines it.
Thread* attach_thread();

// Call it again after anything that may block, since the trace may have been overwritten meanwhile.
inline Thread* current_thread() {
  Thread* thread = local.thread;
  return thread->record != nullptr && trace::is_intact(*thread->slot) ? thread : attach_thread();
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
    start_ns = owner.overhead.last_work_ns =
        weight_ != 0 ? now_ns() : std::max(owner.overhead.last_work_ns, coarse_now_ns());
  }
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  ~Work() {
    if (!nested() && weight_ != 0) thread.overhead.profiler_ns += weight_ == 1 ? elapsed_ns() : routine_ns();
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
    return ++owner.overhead.routine_work_count % kRoutineStride == 0 ? kRoutineStride : 0;
  }

  const uint64_t weight_ = 1;
};

// Calls function(Work&) with room on the stack, unless nothing is being recorded.
template <class Function>
void as_work(const Function& function) {
  if (current_thread() == nullptr) return;
  with_stack_room([&function] {
    Work work(*local.thread);
    function(work);
  });
}

}  // namespace libstat
