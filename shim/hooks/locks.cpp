// Mutexes, read-write locks and spin locks. A lock is tried first, so only what has to wait is timed. Where
// another library wraps the call, it must not see a try in its place, so there is none.
#include <pthread.h>

#include "shim/hooks/lock_results.h"
#include "shim/hooks/next.h"
#include "shim/platform/elf.h"
#include "shim/platform/threading.h"
#include "shim/sync/glibc_locks.h"
#include "shim/sync/origins.h"
#include "shim/sync/waits.h"

namespace libstat {
namespace {

using format::Hold;
using format::kEndsByItself;
using glibc::Mutex;
using MutexCall = int (*)(pthread_mutex_t*);

// A try can change the state of these kinds, so they are only looked at.
constexpr int kDelicateKinds = Mutex::kRobust | Mutex::kPriorityInherit | Mutex::kPriorityProtect;

// What the first lock call finds out about libc.
struct LibcLocks {
  bool is_known;
  bool awaits_libpthread;  // before glibc 2.34, a plugin may bring it in along with the first thread
  bool has_glibc_layout;
  int delicate_kinds;
  MutexCall try_lock;  // null if another library is next
};
constinit LibcLocks libc_locks{};

const LibcLocks& examine_libc_locks() {
  const Thread* thread = load(libc_locks.is_known) ? nullptr : program_thread();
  if (thread == nullptr || (load(libc_locks.awaits_libpthread) && load(all_threads)->next == nullptr))
    return libc_locks;
  constexpr const char* kTry = "pthread_mutex_trylock";
  const auto try_lock = reinterpret_cast<MutexCall>(definer_in_libc(kTry).function(kTry));
  libc_locks.has_glibc_layout = try_lock != nullptr && glibc::has_glibc_layout(try_lock, thread->record->tid);
  libc_locks.delicate_kinds = libc_locks.has_glibc_layout ? kDelicateKinds : 0;
  next_address(Symbol::pthread_mutex_lock);
  if (is_next_libc(Symbol::pthread_mutex_lock)) store(libc_locks.try_lock, try_lock);
  store(try_lock != nullptr ? libc_locks.is_known : libc_locks.awaits_libpthread, true);
  return libc_locks;
}

[[gnu::always_inline]] inline int note_try(SyncKind kind, uintptr_t address, int error) {
  if (is_acquired(error)) note_taken(kind, address);
  if (error == EBUSY) count_failed_tries(kind);
  return error;
}

[[gnu::noinline]] WaitCall describe_mutex_wait(const pthread_mutex_t* mutex, uint32_t flags, CallSite site) {
  WaitCall call{SyncKind::mutex, flags, address_of(mutex), site};
  if (!libc_locks.has_glibc_layout) return call;
  const int kind = load(glibc::fields_of(mutex).kind);
  call.owner_tid = load(glibc::fields_of(mutex).owner);
  if ((kind & Mutex::kRobust) != 0) call.flags |= format::kRobust;
  if ((kind & Mutex::kProcessShared) != 0) call.flags |= format::kProcessShared;
  if ((kind & Mutex::kTypeBits) == Mutex::kErrorCheck && is_held_here(call.address))
    call.flags |= kEndsByItself;
  return call;
}

// For a mutex that may not be tried. Its holder may take it again, or be refused, and neither is a wait.
bool looks_busy(const pthread_mutex_t* mutex) {
  const Mutex& fields = glibc::fields_of(mutex);
  return libc_locks.has_glibc_layout && fields.is_locked() &&
         ((load(fields.kind) & Mutex::kTypeBits) == 0 || !is_held_here(address_of(mutex)));
}

template <class Block>
[[gnu::noinline]] int lock_mutex(pthread_mutex_t* mutex, uint32_t flags, CallSite site, Block block) {
  const LibcLocks& libc = examine_libc_locks();
  const MutexCall try_lock = load(libc.try_lock);
  const bool may_try = try_lock != nullptr && (load(glibc::fields_of(mutex).kind) & libc.delicate_kinds) == 0;
  const int error = may_try ? try_lock(mutex) : 0;
  if (may_try ? error == EBUSY : looks_busy(mutex))
    return wait_for(describe_mutex_wait(mutex, flags, site), block, is_acquired);
  const int result = may_try && is_acquired(error) ? error : block();
  if (is_acquired(result)) note_taken_slowly(SyncKind::mutex, address_of(mutex), site);
  return result;
}

// With one thread, glibc's lock needs no atomic instruction, while its trylock always has one.
[[gnu::always_inline]] inline bool is_free_for_sole_thread(const pthread_mutex_t* mutex) {
  const Mutex& fields = glibc::fields_of(mutex);
  return is_single_threaded() && libc_locks.has_glibc_layout && fields.lock == 0 &&
         (fields.kind & Mutex::kProcessShared) == 0;
}

template <class Block>
[[gnu::always_inline]] inline int lock_rwlock(Symbol try_symbol, pthread_rwlock_t* lock, bool may_try,
                                              uint32_t flags, Block block) {
  const uintptr_t held = address_of(lock) | ((flags & format::kForReading) != 0 ? Hold::kShared : 0);
  if (!may_try || !is_next_libc(Symbol::pthread_rwlock_wrlock))
    return note_try(SyncKind::rwlock, held, block());
  if (reinterpret_cast<int (*)(pthread_rwlock_t*)>(next_address(try_symbol))(lock) == 0)
    return note_try(SyncKind::rwlock, held, 0);
  if (examine_libc_locks().has_glibc_layout) {
    if (glibc::fields_of(lock).flags == glibc::ReadWriteLock::kPreferWriters) flags |= format::kWritersFirst;
    // glibc refuses the lock to its own writer.
    if (is_held_here(address_of(lock))) flags |= kEndsByItself;
  }
  return wait_for({SyncKind::rwlock, flags, address_of(lock), call_site()}, block, is_acquired);
}

}  // namespace

LIBSTAT_HOOK(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
  return note_try(SyncKind::mutex, address_of(mutex), LIBSTAT_NEXT(pthread_mutex_trylock)(mutex));
}

LIBSTAT_HOOK(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
  const MutexCall try_lock = load(libc_locks.try_lock);
  if (try_lock != nullptr && (glibc::fields_of(mutex).kind & libc_locks.delicate_kinds) == 0) [[likely]] {
    const MutexCall take = is_free_for_sole_thread(mutex) ? LIBSTAT_KNOWN_NEXT(pthread_mutex_lock) : try_lock;
    if (take(mutex) == 0) [[likely]] {
      note_taken(SyncKind::mutex, address_of(mutex));
      return 0;
    }
  }
  return lock_mutex(mutex, 0, call_site(), [=] { return LIBSTAT_NEXT(pthread_mutex_lock)(mutex); });
}

LIBSTAT_HOOK(int, pthread_mutex_timedlock, (pthread_mutex_t * mutex, const timespec* deadline)) {
  return lock_mutex(mutex, kEndsByItself, call_site(),
                    [=] { return LIBSTAT_NEXT(pthread_mutex_timedlock)(mutex, deadline); });
}

LIBSTAT_HOOK(int, pthread_mutex_clocklock,
             (pthread_mutex_t * mutex, clockid_t clock, const timespec* deadline)) {
  const auto block = [=] { return LIBSTAT_NEXT(pthread_mutex_clocklock)(mutex, clock, deadline); };
  return is_valid_clock(clock) ? lock_mutex(mutex, kEndsByItself, call_site(), block)
                               : note_try(SyncKind::mutex, address_of(mutex), block());
}

LIBSTAT_LIBC_HOOK(int, mtx_trylock, (pthread_mutex_t * mutex)) {
  return to_c11(note_try(SyncKind::mutex, address_of(mutex), from_c11(LIBSTAT_NEXT(mtx_trylock)(mutex))));
}

LIBSTAT_LIBC_HOOK(int, mtx_lock, (pthread_mutex_t * mutex)) {
  return to_c11(lock_mutex(mutex, 0, call_site(), [=] { return from_c11(LIBSTAT_NEXT(mtx_lock)(mutex)); }));
}

LIBSTAT_LIBC_HOOK(int, mtx_timedlock, (pthread_mutex_t * mutex, const timespec* deadline)) {
  return to_c11(lock_mutex(mutex, kEndsByItself, call_site(),
                           [=] { return from_c11(LIBSTAT_NEXT(mtx_timedlock)(mutex, deadline)); }));
}

#define LIBSTAT_RWLOCK_HOOKS(mode, flags, shared)                                                           \
  LIBSTAT_HOOK(int, pthread_rwlock_try##mode, (pthread_rwlock_t * lock)) {                                  \
    return note_try(SyncKind::rwlock, address_of(lock) | (shared),                                          \
                    LIBSTAT_NEXT(pthread_rwlock_try##mode)(lock));                                          \
  }                                                                                                         \
  LIBSTAT_HOOK(int, pthread_rwlock_##mode, (pthread_rwlock_t * lock)) {                                     \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, true, flags,                                 \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_##mode)(lock); });                          \
  }                                                                                                         \
  LIBSTAT_HOOK(int, pthread_rwlock_timed##mode, (pthread_rwlock_t * lock, const timespec* deadline)) {      \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, is_valid_deadline(CLOCK_REALTIME, deadline), \
                       uint32_t{flags} | kEndsByItself,                                                     \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_timed##mode)(lock, deadline); });           \
  }                                                                                                         \
  LIBSTAT_HOOK(int, pthread_rwlock_clock##mode,                                                             \
               (pthread_rwlock_t * lock, clockid_t clock, const timespec* deadline)) {                      \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, is_valid_deadline(clock, deadline),          \
                       uint32_t{flags} | kEndsByItself,                                                     \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_clock##mode)(lock, clock, deadline); });    \
  }
LIBSTAT_RWLOCK_HOOKS(rdlock, format::kForReading, Hold::kShared)
LIBSTAT_RWLOCK_HOOKS(wrlock, 0, 0)

LIBSTAT_HOOK(int, pthread_spin_trylock, (pthread_spinlock_t * lock)) {
  return note_try(SyncKind::spinlock, address_of(lock), LIBSTAT_NEXT(pthread_spin_trylock)(lock));
}

LIBSTAT_HOOK(int, pthread_spin_lock, (pthread_spinlock_t * lock)) {
  if (!is_next_libc(Symbol::pthread_spin_lock))
    return note_try(SyncKind::spinlock, address_of(lock), LIBSTAT_NEXT(pthread_spin_lock)(lock));
  const auto try_lock = LIBSTAT_NEXT(pthread_spin_trylock);
  if (try_lock(lock) == 0) return note_try(SyncKind::spinlock, address_of(lock), 0);
  const auto spin = [=] {
    constexpr uint64_t kReadsPerTry = 64;
    // As libc does, write only once the word has changed, or the waiters would slow the holder.
    const volatile pthread_spinlock_t& word = *lock;
    while (try_lock(lock) != 0) {
      const int held = word;
      uint64_t reads = 1;
      for (; reads < kReadsPerTry && word == held; reads++) arch::relax();
      count_failed_tries(SyncKind::spinlock, reads);
    }
    return 0;
  };
  return wait_for({SyncKind::spinlock, 0, address_of(lock), call_site()}, spin, is_acquired);
}

#define LIBSTAT_LIFE_HOOKS(HOOK, kind, init, unlock, destroy)                          \
  HOOK(int, init, (void* lock, long attributes)) {                                     \
    forget_hold(address_of(lock));                                                     \
    origins::remember(SyncKind::kind, address_of(lock), call_site().return_address);   \
    return LIBSTAT_NEXT(init)(lock, attributes);                                       \
  }                                                                                    \
  HOOK(int, unlock, (void* lock)) {                                                    \
    return release_lock(address_of(lock), [=] { return LIBSTAT_NEXT(unlock)(lock); }); \
  }                                                                                    \
  HOOK(int, destroy, (void* lock)) {                                                   \
    forget_hold(address_of(lock));                                                     \
    origins::forget(SyncKind::kind, address_of(lock));                                 \
    return LIBSTAT_NEXT(destroy)(lock);                                                \
  }
LIBSTAT_LIFE_HOOKS(LIBSTAT_HOOK, mutex, pthread_mutex_init, pthread_mutex_unlock, pthread_mutex_destroy)
LIBSTAT_LIFE_HOOKS(LIBSTAT_HOOK, rwlock, pthread_rwlock_init, pthread_rwlock_unlock, pthread_rwlock_destroy)
LIBSTAT_LIFE_HOOKS(LIBSTAT_HOOK, spinlock, pthread_spin_init, pthread_spin_unlock, pthread_spin_destroy)
LIBSTAT_LIFE_HOOKS(LIBSTAT_LIBC_HOOK, mutex, mtx_init, mtx_unlock, mtx_destroy)

LIBSTAT_C11_NAME(mtx_init);
LIBSTAT_C11_NAME(mtx_lock);
LIBSTAT_C11_NAME(mtx_trylock);
LIBSTAT_C11_NAME(mtx_timedlock);
LIBSTAT_C11_NAME(mtx_unlock);
LIBSTAT_C11_NAME(mtx_destroy);

}  // namespace libstat
