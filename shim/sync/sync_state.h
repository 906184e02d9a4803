#pragma once

#include <cstdint>

#include "shim/format/locks.h"
#include "shim/platform/budget.h"
#include "shim/platform/kernel.h"

namespace libstat {

using format::SyncKind;

struct KnownLock;
struct WaitQueue;

// Where the program called a hook.
struct CallSite {
  uintptr_t return_address, stack_pointer;
};

// For the hook itself, or a function that is inlined into it.
[[gnu::always_inline]] inline CallSite call_site() {
  return {reinterpret_cast<uintptr_t>(__builtin_return_address(0)),
          reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa())};
}

// A call that may block.
struct WaitCall {
  SyncKind kind;
  uint32_t flags;  // format::WaitFlag
  uintptr_t address;
  CallSite site;
  uintptr_t mutex = 0;
  int32_t owner_tid = 0;
};

struct OpenWait {
  WaitCall call;
  KnownLock* lock;   // null for a join, or for want of memory
  WaitQueue* queue;  // null if no holder can be blamed
  uint64_t start_ns;
  uint32_t frame_id;
};

struct RememberedStack {
  uint32_t tag, frame_id;
};

struct SyncState {
  // The program's locks that this thread holds. Slow work is put off meanwhile, since others may be waiting.
  uint32_t held_lock_count;
  format::ThreadLocksRecord* record;
  // The same, or null to send the next lock and unlock down the slow path, which brings it up to date.
  format::ThreadLocksRecord* ready_record;
  OpenWait wait;  // its start_ns is 0 if there is none
  // Set aside by a wait in a signal handler, or in a task that an OpenMP barrier runs.
  OpenWait interrupted_wait;
  bool is_updating;  // `wait` is half written, so a signal handler must leave it alone
  Budget<200, kMillisecond / 2> stack_budget;
  RememberedStack stacks[32];
};

}  // namespace libstat
