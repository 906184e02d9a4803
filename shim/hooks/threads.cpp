#include "shim/process/threads.h"

#include <pthread.h>
#include <threads.h>

#include <cstring>

#include "shim/hooks/next.h"
#include "shim/platform/pages.h"

namespace libstat {
namespace {

using Routine = void* (*)(void*);

// Ends in a tail call, so that the thread's stack holds no frame of ours.
void* run_thread(void* state) {
  auto& thread = *static_cast<Thread*>(state);
  threads::enter(thread);
  return thread.life.routine(thread.life.argument.get());
}

threads::Reservation count_as_running(Thread& thread) {
  return {&thread, fetch_add(trace::process->running_thread_count, 1) + 1};
}

// A wrapper behind us, such as a sanitizer, runs its own code on the thread first. If that called a hook, the
// thread has been adopted, and its reservation goes back unused.
void* run_wrapped_thread(void* state) {
  auto& thread = *static_cast<Thread*>(state);
  const Routine routine = thread.life.routine;
  void* const argument = thread.life.argument.get();
  const bool is_adopted = local.thread->record != nullptr;
  if (trace::is_intact(*thread.slot)) threads::settle(count_as_running(thread), !is_adopted);
  if (!is_adopted) threads::enter(thread);
  return routine(argument);
}

void describe_stack(const pthread_attr_t* attributes, LifeState& life) {
  pthread_attr_t defaults;
  if (attributes == nullptr) {
    pthread_attr_init(&defaults);
    attributes = &defaults;
  }
  pthread_attr_getstacksize(attributes, &life.stack_bytes);
  // glibc keeps the stack's top, and answers with that less the size even if none was given.
  void* start = nullptr;
  size_t bytes = 0;
  life.has_given_stack =
      pthread_attr_getstack(attributes, &start, &bytes) == 0 && address_of(start) + bytes != 0;
}

// `create` returns 0 on success.
template <class Create>
int create_thread(const pthread_attr_t* attributes, Routine routine, void* argument, Create create) {
  Thread* creator = current_thread();
  if (creator == nullptr) return create(routine, argument);
  const threads::Reservation reservation = threads::reserve(*creator);
  if (reservation.thread != nullptr) {
    reservation.thread->life.routine = routine;
    reservation.thread->life.argument.set(argument);
    describe_stack(attributes, reservation.thread->life);
  }
  if (reservation.thread != nullptr && !is_next_libc(Symbol::pthread_create)) {
    // It counts from when it starts, or an adopted one would count twice.
    fetch_add(trace::process->running_thread_count, -1);
    const int error = create(run_wrapped_thread, reservation.thread);
    if (error != 0) threads::settle(count_as_running(*reservation.thread), false);
    return error;
  }
  const int error =
      reservation.thread != nullptr ? create(run_thread, reservation.thread) : create(routine, argument);
  threads::settle(reservation, error == 0);
  return error;
}

}  // namespace

LIBSTAT_HOOK(int, pthread_create,
             (pthread_t * id, const pthread_attr_t* attributes, Routine routine, void* argument)) {
  return create_thread(attributes, routine, argument, [&](Routine start, void* state) {
    return LIBSTAT_NEXT(pthread_create)(id, attributes, start, state);
  });
}

// The routine returns an int, which passes through a pointer's register unchanged.
LIBSTAT_LIBC_HOOK(int, thrd_create, (thrd_t * id, Routine routine, void* argument)) {
  static_assert(thrd_success == 0);
  return create_thread(nullptr, routine, argument, [&](Routine start, void* state) {
    return LIBSTAT_NEXT(thrd_create)(id, start, state);
  });
}

// The name is read again at each sample, but the process may be killed before the next.
LIBSTAT_HOOK(int, pthread_setname_np, (pthread_t id, const char* name)) {
  const int error = LIBSTAT_NEXT(pthread_setname_np)(id, name);
  if (error != 0 || current_thread() == nullptr) return error;
  // Threads are mostly named by themselves, or just after they are made.
  const Thread* thread = id == pthread_self() ? local.thread : load(all_threads);
  while (thread != nullptr && (load(thread->life.id) != id || thread->record->end_ns != 0))
    thread = thread->next;
  if (thread != nullptr) std::strncpy(thread->record->name, name, sizeof thread->record->name - 1);
  return 0;
}

}  // namespace libstat
