// Semaphores, condition variables, barriers, joins and yields: the calls in which a thread waits for another
// that holds no lock.
#include <pthread.h>
#include <semaphore.h>

#include "shim/hooks/lock_results.h"
#include "shim/hooks/next.h"
#include "shim/platform/elf.h"
#include "shim/sync/waits.h"

namespace libstat {
namespace {

using format::kEndsByItself;

bool is_zero(int result) {
  return result == 0;
}

int count_semaphore(int result) {
  if (Thread* thread = result == 0 ? program_thread() : nullptr; thread != nullptr)
    counters_of(*thread->record, SyncKind::semaphore).count++;
  return result;
}

// Where another library wraps the call, it must not see a try in its place.
template <class Block>
[[gnu::always_inline]] inline int take_semaphore(sem_t* semaphore, bool may_try, uint32_t flags,
                                                 Block block) {
  if (!may_try || !is_next_libc(Symbol::sem_wait)) return count_semaphore(block());
  const int saved_errno = errno;
  if (reinterpret_cast<decltype(&sem_trywait)>(next_address(Symbol::sem_trywait))(semaphore) == 0)
    return count_semaphore(0);
  errno = saved_errno;
  return wait_for({SyncKind::semaphore, flags, address_of(semaphore), call_site()}, block, is_zero);
}

template <class Block>
[[gnu::always_inline]] inline int wait_on_condition(const void* condition, const void* mutex, uint32_t flags,
                                                    Block block) {
  return wait_for({SyncKind::condition, flags, address_of(condition), call_site(), address_of(mutex)}, block,
                  [](int error) { return is_acquired(error) || error == ETIMEDOUT; });
}

template <class Block>
[[gnu::always_inline]] inline int join_thread(uintptr_t id, Block block) {
  return wait_for({SyncKind::condition, format::kJoin, id, call_site()}, block, is_zero);
}

}  // namespace

LIBSTAT_HOOK(int, sem_trywait, (sem_t * semaphore)) {
  const int result = LIBSTAT_NEXT(sem_trywait)(semaphore);
  if (result != 0) count_failed_tries(SyncKind::semaphore);
  return count_semaphore(result);
}

// These two are cancellation points even when they need not wait.
LIBSTAT_HOOK(int, sem_wait, (sem_t * semaphore)) {
  pthread_testcancel();
  return take_semaphore(semaphore, true, 0, [=] { return LIBSTAT_NEXT(sem_wait)(semaphore); });
}

LIBSTAT_HOOK(int, sem_timedwait, (sem_t * semaphore, const timespec* deadline)) {
  const bool valid = is_valid_deadline(CLOCK_REALTIME, deadline);
  if (valid) pthread_testcancel();
  return take_semaphore(semaphore, valid, kEndsByItself,
                        [=] { return LIBSTAT_NEXT(sem_timedwait)(semaphore, deadline); });
}

LIBSTAT_HOOK(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* deadline)) {
  return take_semaphore(semaphore, is_valid_deadline(clock, deadline), kEndsByItself,
                        [=] { return LIBSTAT_NEXT(sem_clockwait)(semaphore, clock, deadline); });
}

LIBSTAT_HOOK(int, pthread_barrier_wait, (pthread_barrier_t * barrier)) {
  return wait_for(
      {SyncKind::barrier, 0, address_of(barrier), call_site()},
      [=] { return LIBSTAT_NEXT(pthread_barrier_wait)(barrier); },
      [](int result) { return result == 0 || result == PTHREAD_BARRIER_SERIAL_THREAD; });
}

#ifdef LIBSTAT_NEW_CONDITION_VERSION
// The two versions lay the condition variable out differently, so each caller must get its own. A library
// that wraps them, as ThreadSanitizer does, gets both.
#define LIBSTAT_CONDITION_HOOK(name, flags)                                                              \
  [[gnu::visibility("default")]] int new_##name(void* condition, void* mutex,                            \
                                                void* deadline) asm("libstat_versioned_new_" #name);     \
  [[gnu::visibility("default")]] int old_##name(void* condition, void* mutex,                            \
                                                void* deadline) asm("libstat_versioned_old_" #name);     \
  asm(".symver libstat_versioned_new_" #name ", " #name "@@" LIBSTAT_NEW_CONDITION_VERSION);             \
  asm(".symver libstat_versioned_old_" #name ", " #name "@" LIBSTAT_OLDEST_VERSION);                     \
  asm(".symver libstat_versioned_old_" #name ", " #name "@LIBSTAT_FIRST");                               \
  int new_##name(void* condition, void* mutex, void* deadline) {                                         \
    const auto real = reinterpret_cast<decltype(&new_##name)>(next_address(Symbol::name));               \
    return wait_on_condition(condition, mutex, flags, [=] { return real(condition, mutex, deadline); }); \
  }                                                                                                      \
  int old_##name(void* condition, void* mutex, void* deadline) {                                         \
    const auto real = reinterpret_cast<decltype(&old_##name)>(                                           \
        is_next_libc(Symbol::name) ? LoadedObject::libc().function(#name, false)                         \
                                   : next_address(Symbol::name));                                        \
    return wait_on_condition(condition, mutex, flags, [=] { return real(condition, mutex, deadline); }); \
  }
#else
#define LIBSTAT_CONDITION_HOOK(name, flags)                                                   \
  LIBSTAT_HOOK(int, name, (void* condition, void* mutex, void* deadline)) {                   \
    return wait_on_condition(condition, mutex, flags,                                         \
                             [=] { return LIBSTAT_NEXT(name)(condition, mutex, deadline); }); \
  }
#endif
LIBSTAT_CONDITION_HOOK(pthread_cond_wait, 0)
LIBSTAT_CONDITION_HOOK(pthread_cond_timedwait, kEndsByItself)

LIBSTAT_HOOK(int, pthread_cond_clockwait,
             (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock,
              const timespec* deadline)) {
  return wait_on_condition(condition, mutex, kEndsByItself, [=] {
    return LIBSTAT_NEXT(pthread_cond_clockwait)(condition, mutex, clock, deadline);
  });
}

LIBSTAT_LIBC_HOOK(int, cnd_wait, (cnd_t * condition, mtx_t* mutex)) {
  return to_c11(wait_on_condition(condition, mutex, 0,
                                  [=] { return from_c11(LIBSTAT_NEXT(cnd_wait)(condition, mutex)); }));
}

LIBSTAT_LIBC_HOOK(int, cnd_timedwait, (cnd_t * condition, mtx_t* mutex, const timespec* deadline)) {
  return to_c11(wait_on_condition(condition, mutex, kEndsByItself, [=] {
    return from_c11(LIBSTAT_NEXT(cnd_timedwait)(condition, mutex, deadline));
  }));
}

LIBSTAT_HOOK(int, pthread_join, (uintptr_t id, void** result)) {
  return join_thread(id, [=] { return LIBSTAT_NEXT(pthread_join)(id, result); });
}

LIBSTAT_LIBC_HOOK(int, thrd_join, (uintptr_t id, int* result)) {
  return join_thread(id, [=] { return LIBSTAT_NEXT(thrd_join)(id, result); });
}

LIBSTAT_LIBC_HOOK(void, thrd_yield, ()) {
  count_yield();
  LIBSTAT_NEXT(thrd_yield)();
}

LIBSTAT_HOOK(long, sched_yield, LIBSTAT_ANY_PARAMETERS) {
  count_yield();
  return LIBSTAT_NEXT(sched_yield)(a, b, c, d, e, f);
}

// In programs built before glibc 2.34.
LIBSTAT_HOOK(long, pthread_yield, LIBSTAT_ANY_PARAMETERS) {
  return hook_sched_yield(a, b, c, d, e, f);
}

LIBSTAT_C11_NAME(cnd_wait);
LIBSTAT_C11_NAME(cnd_timedwait);
LIBSTAT_C11_NAME(thrd_join);
LIBSTAT_C11_NAME(thrd_yield);

}  // namespace libstat
