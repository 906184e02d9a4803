// Where each lock was made. Programs make them by the million, so only the latest for each slot is kept.
#pragma once

#include <pthread.h>

#include "shim/platform/hash.h"
#include "shim/platform/pages.h"
#include "shim/sync/sync_state.h"

namespace libstat::origins {

struct Origin {
  uint64_t return_address : 48;
  uint64_t tag : 16;
};

inline constexpr size_t kSlotCount = 1 << 16;
// A fork inherits its parent's locks, and this with them.
LIBSTAT_BUFFER inline Origin slots[kSlotCount];

// Neighbouring locks have neighbouring slots, so that few pages are touched.
inline Origin& slot_of(SyncKind kind, uintptr_t address) {
  const size_t lock_bytes = kind == SyncKind::spinlock ? sizeof(pthread_spinlock_t) : sizeof(pthread_mutex_t);
  return slots[address / lock_bytes % kSlotCount];
}

inline uint16_t tag_of(uintptr_t address) {
  return static_cast<uint16_t>(hash_with(0, address));
}

inline void remember(SyncKind kind, uintptr_t address, uintptr_t return_address) {
  slot_of(kind, address) = {return_address, tag_of(address)};
}

// The return address of the lock's init call, or 0.
inline uintptr_t find(SyncKind kind, uintptr_t address) {
  const Origin origin = slot_of(kind, address);
  return origin.tag == tag_of(address) ? origin.return_address : 0;
}

// Its memory may next hold a lock that needs no init call.
inline void forget(SyncKind kind, uintptr_t address) {
  if (find(kind, address) != 0) slot_of(kind, address) = {};
}

}  // namespace libstat::origins
