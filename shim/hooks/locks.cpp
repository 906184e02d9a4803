// Locks, semaphores, condition variables and barriers. A lock is tried first, so only what has to wait is
// timed. Where another library wraps the call, it must not see a try in its place, so there is none.
#include <pthread.h>
#include <semaphore.h>
#include <sys/single_threaded.h>
#include <threads.h>

#include <algorithm>

#include "shim/hooks/next.h"
#include "shim/platform/elf.h"
#include "shim/sync/waits.h"

namespace libstat {
namespace {

// A robust mutex whose owner died is still acquired.
bool is_acquired(int error) {
  return error == 0 || error == EOWNERDEAD;
}

int count_try(SyncKind kind, int result, bool acquired, bool busy) {
  if (Thread* thread = program_thread(); thread != nullptr) {
    if (acquired) counters_of(*thread->record, kind).count++;
    if (busy) counters_of(*thread->record, kind).spin_count++;
  }
  return result;
}

int count_try(SyncKind kind, int error) {
  return count_try(kind, error, is_acquired(error), error == EBUSY);
}

template <class Block>
int acquire_after(int try_error, SyncKind kind, const void* object, Block block) {
  return is_acquired(try_error) ? count_try(kind, try_error) : wait_for(kind, object, block, is_acquired);
}

// glibc rejects a bad deadline before it looks at the lock, so a try must not succeed in its place.
bool is_valid(clockid_t clock, const timespec* deadline) {
  return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) && deadline != nullptr &&
         deadline->tv_nsec >= 0 && deadline->tv_nsec < static_cast<long>(kSecond);
}

// Robust and priority mutexes have these bits in their kind. A try can change their state, so they are
// only looked at.
bool is_delicate(const pthread_mutex_t* mutex) {
  return (load(mutex->__data.__kind) & (16 | 32 | 64)) != 0;
}

template <class Block>
int lock_mutex(pthread_mutex_t* mutex, bool may_try, Block block) {
  if (may_try && !is_delicate(mutex) && is_next_libc(Symbol::pthread_mutex_lock)) {
    return acquire_after(reinterpret_cast<decltype(&pthread_mutex_trylock)>(
                             next_address(Symbol::pthread_mutex_trylock))(mutex),
                         SyncKind::mutex, mutex, block);
  }
  constexpr int kOwnerBits = 0x3fff'ffff;
  const int owner = load(mutex->__data.__lock) & kOwnerBits;
  const Thread* thread = program_thread();
  const bool is_free = owner == 0 || (thread != nullptr && owner == thread->record->tid);
  return is_free ? count_try(SyncKind::mutex, block()) : wait_for(SyncKind::mutex, mutex, block, is_acquired);
}

// What glibc's pthread_mutex_lock does with a free mutex of the default kind (nptl/pthread_mutex_lock.c).
// Calling trylock for it would make every uncontended lock a sixth slower.
[[gnu::always_inline]] inline bool take_plain_mutex(pthread_mutex_t* mutex, int tid) {
  auto& state = mutex->__data;
  if (state.__kind != 0) return false;
  if (__libc_single_threaded != 0 && state.__lock == 0) {
    state.__lock = 1;
  } else if (!replace(state.__lock, 0, 1)) {
    return false;
  }
  state.__owner = tid;
  state.__nusers++;
  return true;
}

enum class Shortcut : uint8_t { untested, safe, unsafe };
Shortcut shortcut;

// Only if libc is next, and leaves a mutex exactly as we would.
bool is_shortcut_safe(int tid) {
  auto* real = reinterpret_cast<int (*)(pthread_mutex_t*)>(next_address(Symbol::pthread_mutex_lock));
  if (!is_next_libc(Symbol::pthread_mutex_lock)) return false;
  pthread_mutex_t theirs{};
  pthread_mutex_t ours{};
  return real(&theirs) == 0 && take_plain_mutex(&ours, tid) && std::ranges::equal(theirs.__size, ours.__size);
}

[[gnu::noinline]] int lock_any_mutex(pthread_mutex_t* mutex) {
  if (const Thread* thread = shortcut == Shortcut::untested ? program_thread() : nullptr; thread != nullptr) {
    shortcut = is_shortcut_safe(thread->record->tid) ? Shortcut::safe : Shortcut::unsafe;
  }
  return lock_mutex(mutex, true, [=] {
    return reinterpret_cast<decltype(&pthread_mutex_lock)>(next_address(Symbol::pthread_mutex_lock))(mutex);
  });
}

template <class Block>
int lock_rwlock(Symbol try_symbol, pthread_rwlock_t* lock, bool may_try, Block block) {
  if (!may_try || !is_next_libc(Symbol::pthread_rwlock_wrlock)) return count_try(SyncKind::rwlock, block());
  return acquire_after(reinterpret_cast<int (*)(pthread_rwlock_t*)>(next_address(try_symbol))(lock),
                       SyncKind::rwlock, lock, block);
}

template <class Block>
int take_semaphore(sem_t* semaphore, bool may_try, Block block) {
  if (!may_try || !is_next_libc(Symbol::sem_wait)) return count_try(SyncKind::semaphore, block());
  const int saved_errno = errno;
  if (reinterpret_cast<decltype(&sem_trywait)>(next_address(Symbol::sem_trywait))(semaphore) == 0)
    return count_try(SyncKind::semaphore, 0);
  errno = saved_errno;
  return wait_for(SyncKind::semaphore, semaphore, block, [](int result) { return result == 0; });
}

template <class Block>
int wait_on_condition(const void* condition, Block block) {
  return wait_for(SyncKind::condition, condition, block,
                  [](int error) { return is_acquired(error) || error == ETIMEDOUT; });
}

// C11 has result codes of its own, over the same objects.
int from_c11(int result) {
  return result == thrd_success    ? 0
         : result == thrd_timedout ? ETIMEDOUT
         : result == thrd_busy     ? EBUSY
                                   : EINVAL;
}

int to_c11(int error) {
  return error == 0           ? thrd_success
         : error == ETIMEDOUT ? thrd_timedout
         : error == EBUSY     ? thrd_busy
                              : thrd_error;
}

}  // namespace

LIBSTAT_HOOK(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
  return count_try(SyncKind::mutex, LIBSTAT_NEXT(pthread_mutex_trylock)(mutex));
}

LIBSTAT_HOOK(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
  format::ThreadRecord* record = local.thread->record;
  if (record == nullptr || shortcut != Shortcut::safe || local.inside != Inside::program ||
      !take_plain_mutex(mutex, record->tid)) [[unlikely]] {
    return lock_any_mutex(mutex);
  }
  counters_of(*record, SyncKind::mutex).count++;
  return 0;
}

LIBSTAT_HOOK(int, pthread_mutex_timedlock, (pthread_mutex_t * mutex, const timespec* deadline)) {
  return lock_mutex(mutex, true, [=] { return LIBSTAT_NEXT(pthread_mutex_timedlock)(mutex, deadline); });
}

LIBSTAT_HOOK(int, pthread_mutex_clocklock,
             (pthread_mutex_t * mutex, clockid_t clock, const timespec* deadline)) {
  return lock_mutex(mutex, is_valid(clock, deadline),
                    [=] { return LIBSTAT_NEXT(pthread_mutex_clocklock)(mutex, clock, deadline); });
}

#define LIBSTAT_RWLOCK_HOOKS(mode)                                                                       \
  LIBSTAT_HOOK(int, pthread_rwlock_try##mode, (pthread_rwlock_t * lock)) {                               \
    return count_try(SyncKind::rwlock, LIBSTAT_NEXT(pthread_rwlock_try##mode)(lock));                    \
  }                                                                                                      \
  LIBSTAT_HOOK(int, pthread_rwlock_##mode, (pthread_rwlock_t * lock)) {                                  \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, true,                                     \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_##mode)(lock); });                       \
  }                                                                                                      \
  LIBSTAT_HOOK(int, pthread_rwlock_timed##mode, (pthread_rwlock_t * lock, const timespec* deadline)) {   \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, is_valid(CLOCK_REALTIME, deadline),       \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_timed##mode)(lock, deadline); });        \
  }                                                                                                      \
  LIBSTAT_HOOK(int, pthread_rwlock_clock##mode,                                                          \
               (pthread_rwlock_t * lock, clockid_t clock, const timespec* deadline)) {                   \
    return lock_rwlock(Symbol::pthread_rwlock_try##mode, lock, is_valid(clock, deadline),                \
                       [=] { return LIBSTAT_NEXT(pthread_rwlock_clock##mode)(lock, clock, deadline); }); \
  }
LIBSTAT_RWLOCK_HOOKS(rdlock)
LIBSTAT_RWLOCK_HOOKS(wrlock)

LIBSTAT_HOOK(int, pthread_spin_trylock, (pthread_spinlock_t * lock)) {
  return count_try(SyncKind::spinlock, LIBSTAT_NEXT(pthread_spin_trylock)(lock));
}

LIBSTAT_HOOK(int, pthread_spin_lock, (pthread_spinlock_t * lock)) {
  if (!is_next_libc(Symbol::pthread_spin_lock))
    return count_try(SyncKind::spinlock, LIBSTAT_NEXT(pthread_spin_lock)(lock));
  const auto try_lock = LIBSTAT_NEXT(pthread_spin_trylock);
  if (try_lock(lock) == 0) return count_try(SyncKind::spinlock, 0);
  return wait_for(
      SyncKind::spinlock, lock,
      [=] {
        // As libc does, write only once the word has changed, or the waiters would slow the holder.
        do {
          const int held = *lock;
          for (int reads = 0; reads < 64 && *lock == held; reads++) {
            count_try(SyncKind::spinlock, EBUSY);
            arch::relax();
          }
        } while (try_lock(lock) != 0);
        return 0;
      },
      is_acquired);
}

LIBSTAT_HOOK(int, sem_trywait, (sem_t * semaphore)) {
  const int result = LIBSTAT_NEXT(sem_trywait)(semaphore);
  return count_try(SyncKind::semaphore, result, result == 0, result != 0);
}

// These two are cancellation points even when they need not wait.
LIBSTAT_HOOK(int, sem_wait, (sem_t * semaphore)) {
  pthread_testcancel();
  return take_semaphore(semaphore, true, [=] { return LIBSTAT_NEXT(sem_wait)(semaphore); });
}

LIBSTAT_HOOK(int, sem_timedwait, (sem_t * semaphore, const timespec* deadline)) {
  const bool valid = is_valid(CLOCK_REALTIME, deadline);
  if (valid) pthread_testcancel();
  return take_semaphore(semaphore, valid, [=] { return LIBSTAT_NEXT(sem_timedwait)(semaphore, deadline); });
}

LIBSTAT_HOOK(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* deadline)) {
  return take_semaphore(semaphore, is_valid(clock, deadline),
                        [=] { return LIBSTAT_NEXT(sem_clockwait)(semaphore, clock, deadline); });
}

LIBSTAT_HOOK(int, pthread_barrier_wait, (pthread_barrier_t * barrier)) {
  return wait_for(
      SyncKind::barrier, barrier, [=] { return LIBSTAT_NEXT(pthread_barrier_wait)(barrier); },
      [](int result) { return result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD; });
}

#ifdef LIBSTAT_NEW_CONDITION_VERSION
// The two versions lay the condition variable out differently, so each caller must get its own. A library
// that wraps them, as ThreadSanitizer does, gets both.
#define LIBSTAT_CONDITION_HOOK(name)                                                                 \
  [[gnu::visibility("default")]] int new_##name(void* condition, void* mutex,                        \
                                                void* deadline) asm("libstat_versioned_new_" #name); \
  [[gnu::visibility("default")]] int old_##name(void* condition, void* mutex,                        \
                                                void* deadline) asm("libstat_versioned_old_" #name); \
  asm(".symver libstat_versioned_new_" #name ", " #name "@@" LIBSTAT_NEW_CONDITION_VERSION);         \
  asm(".symver libstat_versioned_old_" #name ", " #name "@" LIBSTAT_OLDEST_VERSION);                 \
  asm(".symver libstat_versioned_old_" #name ", " #name "@LIBSTAT_FIRST");                           \
  int new_##name(void* condition, void* mutex, void* deadline) {                                     \
    const auto real = reinterpret_cast<decltype(&new_##name)>(next_address(Symbol::name));           \
    return wait_on_condition(condition, [=] { return real(condition, mutex, deadline); });           \
  }                                                                                                  \
  int old_##name(void* condition, void* mutex, void* deadline) {                                     \
    const auto real = reinterpret_cast<decltype(&old_##name)>(                                       \
        is_next_libc(Symbol::name) ? LoadedObject::libc().function(#name, false)                     \
                                   : next_address(Symbol::name));                                    \
    return wait_on_condition(condition, [=] { return real(condition, mutex, deadline); });           \
  }
#else
#define LIBSTAT_CONDITION_HOOK(name)                                                                     \
  LIBSTAT_HOOK(int, name, (void* condition, void* mutex, void* deadline)) {                              \
    return wait_on_condition(condition, [=] { return LIBSTAT_NEXT(name)(condition, mutex, deadline); }); \
  }
#endif
LIBSTAT_CONDITION_HOOK(pthread_cond_wait)
LIBSTAT_CONDITION_HOOK(pthread_cond_timedwait)

LIBSTAT_HOOK(int, pthread_cond_clockwait,
             (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
              const timespec* deadline)) {
  return wait_on_condition(
      condition, [=] { return LIBSTAT_NEXT(pthread_cond_clockwait)(condition, mutex, clock, deadline); });
}

LIBSTAT_LIBC_HOOK(int, mtx_trylock, (pthread_mutex_t * mutex)) {
  return to_c11(count_try(SyncKind::mutex, from_c11(LIBSTAT_NEXT(mtx_trylock)(mutex))));
}

LIBSTAT_LIBC_HOOK(int, mtx_lock, (pthread_mutex_t * mutex)) {
  return to_c11(lock_mutex(mutex, true, [=] { return from_c11(LIBSTAT_NEXT(mtx_lock)(mutex)); }));
}

LIBSTAT_LIBC_HOOK(int, mtx_timedlock, (pthread_mutex_t * mutex, const timespec* deadline)) {
  return to_c11(
      lock_mutex(mutex, true, [=] { return from_c11(LIBSTAT_NEXT(mtx_timedlock)(mutex, deadline)); }));
}

LIBSTAT_LIBC_HOOK(int, cnd_wait, (cnd_t * condition, mtx_t* mutex)) {
  return to_c11(
      wait_on_condition(condition, [=] { return from_c11(LIBSTAT_NEXT(cnd_wait)(condition, mutex)); }));
}

LIBSTAT_LIBC_HOOK(int, cnd_timedwait, (cnd_t * condition, mtx_t* mutex, const timespec* deadline)) {
  return to_c11(wait_on_condition(
      condition, [=] { return from_c11(LIBSTAT_NEXT(cnd_timedwait)(condition, mutex, deadline)); }));
}

LIBSTAT_LIBC_HOOK(void, thrd_yield, ()) {
  count_yield();
  LIBSTAT_NEXT(thrd_yield)();
}

LIBSTAT_HOOK(int, sched_yield, ()) {
  count_yield();
  return LIBSTAT_NEXT(sched_yield)();
}

// In programs built before glibc 2.34.
LIBSTAT_HOOK(int, pthread_yield, ()) {
  return hook_sched_yield();
}

}  // namespace libstat
