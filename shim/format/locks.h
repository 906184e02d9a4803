// Who waited for each lock, who held it meanwhile, and what each thread holds and waits for now.
// A kind and an address name a LockRecord.
#pragma once

#include "shim/format/stacks.h"

namespace libstat::format {

// Where a module lay in memory, so that a bare return address can be named.
struct ModuleRangeRecord {
  static constexpr RecordKind kKind = RecordKind::module_range;
  RecordHeader header;
  uint64_t module_id;
  uint64_t start;
  uint64_t end;
  uint64_t bias;
  uint64_t unused;
};

enum LockFlag : uint32_t {
  kOpenMp = 1U << 0,     // a lock, critical section or barrier of an OpenMP runtime
  kManyLocks = 1U << 1,  // stands for all the locks past the table's limit that were made at one place
  kCriticalSection = 1U << 2,
};

// What is known of a lock besides its waits.
struct LockOriginRecord {
  static constexpr RecordKind kKind = RecordKind::lock_origin;
  RecordHeader header;
  SyncKind kind;
  uint32_t flags;  // LockFlag
  uint64_t address;
  Location made_at;  // the return address of its init call, or 0
};

// A holder's stack is taken as it lets go. These say how `taken_at` fits onto that stack.
enum class WaitRole : uint32_t {
  waiter,
  holder,         // it does not: the lock was taken further out
  holder_beside,  // in place of the innermost frame
  holder_below,   // inside the innermost frame, as when the unlock was a tail call
};

// One stack's part in the waits for one lock: the time that it waited, or that others waited for it.
struct WaitSiteRecord {
  static constexpr RecordKind kKind = RecordKind::wait_site;
  RecordHeader header;
  SyncKind kind;
  uint32_t frame_id;
  uint64_t address;
  WaitRole role;
  int32_t tid;        // of a waiter; 0 for a holder, and once there are too many of these records
  Location taken_at;  // the return address of a holder's lock call
  uint64_t count;
  uint64_t wait_ns;
  uint64_t unused;
};

// A lock that a thread holds. It is listed after it is taken, and struck out before it is let go.
struct Hold {
  static constexpr uint64_t kShared = 1;    // in `address`, for a reader
  static constexpr uint64_t kReleased = 2;  // as `address`, once another thread has let go of it

  uint64_t address;  // 0 for none
  uint64_t return_address;
  uint64_t stack_pointer;
  uint64_t since_ns;  // for a reader that came while others were waiting; else 0
};

enum WaitFlag : uint32_t {
  kEndsByItself = 1U << 0,     // it has a deadline, or is about to be refused
  kForReading = 1U << 1,       // on a read-write lock
  kWritersFirst = 1U << 2,     // on a read-write lock whose readers queue behind waiting writers
  kRobust = 1U << 3,           // on a mutex that passes on when its owner dies
  kProcessShared = 1U << 4,    // another process may hold it
  kJoin = 1U << 5,             // for the thread whose pthread_t is the address; it has no kind
  kInOpenMp = 1U << 6,         // inside an OpenMP runtime
  kRememberedStack = 1U << 7,  // the stack is that of an earlier call from the same place and depth
  kForCriticalSection = 1U << 8,
};

struct CurrentWait {
  uint64_t since_ns;  // stored last; 0 if the thread is not waiting
  uint64_t address;
  uint64_t listed_address;  // of its LockRecord, which differs past the table's limit
  uint64_t return_address;
  uint64_t mutex;  // that a condition wait must take back
  SyncKind kind;
  uint32_t flags;  // WaitFlag
  uint32_t frame_id;
  int32_t owner_tid;  // as the mutex had it when the wait began; 0 if unknown
};

inline constexpr size_t kMaxHolds = 14;

// To see the threads at one moment, copy every record, then keep the waits whose since_ns has not changed.
struct ThreadLocksRecord {
  static constexpr RecordKind kKind = RecordKind::thread_locks;
  RecordHeader header;
  CurrentWait wait;
  int32_t tid;
  uint32_t is_in_unwatched_open_mp;  // not 0 if a runtime that the shim did not hook made this thread
  uint64_t unused;
  uint64_t pthread_id;
  uint64_t handed_over;  // the last lock that it let go of on another thread's behalf
  Hold holds[kMaxHolds];
};

static_assert(sizeof(ModuleRangeRecord) == 48 && sizeof(LockOriginRecord) == 32 &&
                  sizeof(WaitSiteRecord) == 64 && sizeof(ThreadLocksRecord) == 544,
              "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
