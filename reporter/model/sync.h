// The kinds of lock and wait, and the figures of each.
#pragma once

#include <string_view>

#include "reporter/model/figures.h"
#include "shim/format/thread.h"

namespace libstat {

struct SyncFigures {
  std::string_view name;
  Figure count, contended_count, wait_seconds, max_wait_seconds, spin_count;
  bool has_try;  // a first try that can fail
  bool is_lock;  // a wait for it is contention, and not a wait for work
};

#define LIBSTAT_SYNC_KIND(kind, ...)                                                          \
  {                                                                                           \
#kind, Figure::kind##_count, Figure::kind##_contended_count, Figure::kind##_wait_seconds, \
        Figure::kind##_max_wait_seconds, Figure::kind##_spin_count, __VA_ARGS__               \
  }

// In the order of format::SyncKind.
inline constexpr SyncFigures kSyncFigures[format::kSyncKindCount] = {
    LIBSTAT_SYNC_KIND(mutex, true, true),      LIBSTAT_SYNC_KIND(rwlock, true, true),
    LIBSTAT_SYNC_KIND(spinlock, true, true),   LIBSTAT_SYNC_KIND(condition, false, false),
    LIBSTAT_SYNC_KIND(semaphore, true, false), LIBSTAT_SYNC_KIND(barrier, false, false),
    LIBSTAT_SYNC_KIND(futex, false, false),
};

#undef LIBSTAT_SYNC_KIND

constexpr const SyncFigures& sync_figures(format::SyncKind kind) {
  return kSyncFigures[static_cast<size_t>(kind)];
}

}  // namespace libstat
