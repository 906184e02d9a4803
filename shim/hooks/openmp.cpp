// OpenMP's critical sections, locks and barriers, which its runtimes build on atomics and system calls of
// their own. Exporting these names would tell a program that OpenMP is present, so the runtime's own symbols
// are pointed at the hooks instead.
#include <algorithm>
#include <cstring>

#include "shim/platform/hash_trie.h"
#include "shim/platform/per_image.h"
#include "shim/platform/rebind.h"
#include "shim/sync/waits.h"

namespace libstat {
namespace {

// No entry point takes more than four integers or pointers.
using EntryPoint = long (*)(long, long, long, long);

enum class OpenMpAction : uint8_t { enter, leave, set, test, unset, barrier };
// What names the lock.
enum class LockKey : uint8_t { first_argument, third_argument, unnamed_critical, atomic, call_site };

struct OpenMpCall {
  char name[28];
  OpenMpAction action;
  LockKey key;
};

// clang-format off
// Each `set` is followed by its `test`. The names that end in _ are Fortran's.
constexpr OpenMpCall kOpenMpCalls[] = {
    {"GOMP_critical_start", OpenMpAction::enter, LockKey::unnamed_critical},
    {"GOMP_critical_end", OpenMpAction::leave, LockKey::unnamed_critical},
    {"GOMP_critical_name_start", OpenMpAction::enter, LockKey::first_argument},
    {"GOMP_critical_name_end", OpenMpAction::leave, LockKey::first_argument},
    {"GOMP_atomic_start", OpenMpAction::enter, LockKey::atomic},
    {"GOMP_atomic_end", OpenMpAction::leave, LockKey::atomic},
    {"__kmpc_critical", OpenMpAction::enter, LockKey::third_argument},
    {"__kmpc_critical_with_hint", OpenMpAction::enter, LockKey::third_argument},
    {"__kmpc_end_critical", OpenMpAction::leave, LockKey::third_argument},
    {"omp_set_lock", OpenMpAction::set, LockKey::first_argument},
    {"omp_test_lock", OpenMpAction::test, LockKey::first_argument},
    {"omp_unset_lock", OpenMpAction::unset, LockKey::first_argument},
    {"omp_set_lock_", OpenMpAction::set, LockKey::first_argument},
    {"omp_test_lock_", OpenMpAction::test, LockKey::first_argument},
    {"omp_unset_lock_", OpenMpAction::unset, LockKey::first_argument},
    {"omp_set_nest_lock", OpenMpAction::set, LockKey::first_argument},
    {"omp_test_nest_lock", OpenMpAction::test, LockKey::first_argument},
    {"omp_unset_nest_lock", OpenMpAction::unset, LockKey::first_argument},
    {"omp_set_nest_lock_", OpenMpAction::set, LockKey::first_argument},
    {"omp_test_nest_lock_", OpenMpAction::test, LockKey::first_argument},
    {"omp_unset_nest_lock_", OpenMpAction::unset, LockKey::first_argument},
    {"GOMP_barrier", OpenMpAction::barrier, LockKey::call_site},
    {"GOMP_barrier_cancel", OpenMpAction::barrier, LockKey::call_site},
    {"GOMP_loop_end", OpenMpAction::barrier, LockKey::call_site},
    {"GOMP_loop_end_cancel", OpenMpAction::barrier, LockKey::call_site},
    {"GOMP_sections_end", OpenMpAction::barrier, LockKey::call_site},
    {"GOMP_sections_end_cancel", OpenMpAction::barrier, LockKey::call_site},
    {"__kmpc_barrier", OpenMpAction::barrier, LockKey::call_site},
    {"__kmpc_cancel_barrier", OpenMpAction::barrier, LockKey::call_site}};
// clang-format on
constexpr size_t kOpenMpCallCount = std::size(kOpenMpCalls);

struct OpenMpRuntime {
  EntryPoint real[kOpenMpCallCount];
  // Their addresses stand for libgomp's two locks that have no name.
  uint32_t unnamed_critical, atomic;
};
constinit OpenMpRuntime open_mp{};

// A critical section has no try, so the threads that are in it or at its door are counted.
LIBSTAT_PER_IMAGE constinit HashTrie<int32_t> entrant_counts;

// Returns the count before.
int32_t count_entrants(uintptr_t address, int32_t change) {
  int32_t* count = entrant_counts.insert(address, 0);
  return count == nullptr ? 0 : fetch_add(*count, change);
}

uintptr_t address_by(LockKey key, long first, long third, CallSite site) {
  switch (key) {
    case LockKey::first_argument:
      return static_cast<uintptr_t>(first);
    case LockKey::third_argument:
      return static_cast<uintptr_t>(third);
    case LockKey::unnamed_critical:
      return address_of(&open_mp.unnamed_critical);
    case LockKey::atomic:
      return address_of(&open_mp.atomic);
    default:
      return site.return_address;
  }
}

[[gnu::noinline]] long watch_open_mp(long a, long b, long c, long d, size_t index, CallSite site) {
  const OpenMpCall& call = kOpenMpCalls[index];
  const uintptr_t address = address_by(call.key, a, c, site);
  const auto real = [=] { return open_mp.real[index](a, b, c, d); };
  const auto wait = [&](SyncKind kind, uint32_t flags) {
    return wait_for({kind, format::kInOpenMp | flags, address, site}, real, [](long) { return true; });
  };
  const auto taken = [&](long result) {
    note_taken_slowly(SyncKind::mutex, address, site);
    return result;
  };
  switch (call.action) {
    case OpenMpAction::enter:
      return count_entrants(address, 1) > 0 ? wait(SyncKind::mutex, format::kForCriticalSection)
                                            : taken(real());
    case OpenMpAction::set:
      return static_cast<int>(open_mp.real[index + 1](a, b, c, d)) != 0 ? taken(0) : wait(SyncKind::mutex, 0);
    case OpenMpAction::test:
      if (const long result = real(); static_cast<int>(result) != 0) return taken(result);
      count_failed_tries(SyncKind::mutex);
      return 0;
    case OpenMpAction::leave:
      count_entrants(address, -1);
      [[fallthrough]];
    case OpenMpAction::unset:
      if (drop_last_hold(address)) return real();
      return release_slowly(address, site, [=] { return real(), 0; });
    default:
      return wait(SyncKind::barrier, 0);
  }
}

template <size_t kIndex>
long open_mp_hook(long a, long b, long c, long d) {
  return watch_open_mp(a, b, c, d, kIndex, call_site());
}

template <size_t kIndex = 0>
const void* open_mp_hook_at(size_t index) {
  if constexpr (kIndex + 1 < kOpenMpCallCount) {
    if (index != kIndex) return open_mp_hook_at<kIndex + 1>(index);
  }
  return reinterpret_cast<const void*>(&open_mp_hook<kIndex>);
}

// kOpenMpCallCount if the runtime has no such call.
size_t open_mp_index_of(const char* name) {
  size_t index = 0;
  while (index < kOpenMpCallCount &&
         (open_mp.real[index] == nullptr || std::strcmp(kOpenMpCalls[index].name, name) != 0))
    index++;
  return index;
}

// libomp has one function under several versions of a name. libgomp's older versions are other functions.
void redefine_open_mp_call(Patch& patch, const LoadedObject& runtime, size_t index) {
  const char* name = kOpenMpCalls[index].name;
  const Elf64_Sym* symbol = runtime.symbol(name);
  for (const Elf64_Sym* old = nullptr; (old = runtime.symbol(name, false, old)) != nullptr;) {
    if (old->st_value == symbol->st_value) patch.redefine(*old, open_mp_hook_at(index));
  }
  patch.redefine(*symbol, open_mp_hook_at(index));
}

// Both runtimes have GCC's entry points. Only one that is loaded with the program is watched, since other
// threads may be loading and unloading code by the time that a later one is noticed.
[[gnu::constructor]] void hook_open_mp() {
  const LoadedObject runtime = definer_of(kOpenMpSymbol, LoadedObject::executable());
  if (!runtime || current_thread() == nullptr) return;
  for (size_t index = kOpenMpCallCount; index-- > 0;) {
    const OpenMpCall& call = kOpenMpCalls[index];
    if (call.action != OpenMpAction::set || open_mp.real[index + 1] != nullptr)
      open_mp.real[index] = reinterpret_cast<EntryPoint>(runtime.function(call.name));
  }
  // The runtime's calls to itself are part of one call of the program's.
  rebind(runtime, [&](const Elf64_Rela& relocation, const void* /*target*/) -> const void* {
    const char* name = runtime.name_of(relocation);
    const size_t index = open_mp_index_of(name);
    return index != kOpenMpCallCount && definer_of(name, LoadedObject::executable()) == runtime
               ? runtime.function(name)
               : nullptr;
  });
  {
    Patch patch(runtime);
    for (size_t index = 0; index < kOpenMpCallCount; index++) {
      if (open_mp.real[index] != nullptr) redefine_open_mp_call(patch, runtime, index);
    }
  }
  // Slots that are bound lazily will find the hooks by themselves.
  for (LoadedObject object = LoadedObject::executable(); object; object = object.next()) {
    if (object == runtime) continue;
    rebind(object, [&](const Elf64_Rela& relocation, const void* target) -> const void* {
      const auto is_target = [=](EntryPoint real) { return reinterpret_cast<const void*>(real) == target; };
      if (target == nullptr || std::ranges::none_of(open_mp.real, is_target)) return nullptr;
      const size_t index = open_mp_index_of(object.name_of(relocation));
      return index == kOpenMpCallCount ? nullptr : open_mp_hook_at(index);
    });
  }
  watched_open_mp_bias = runtime.bias();
}

}  // namespace
}  // namespace libstat
