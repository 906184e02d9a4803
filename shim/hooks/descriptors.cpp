#include "shim/platform/descriptors.h"

#include "shim/hooks/next.h"
#include "shim/platform/threading.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/file.h"

namespace libstat {
namespace {

[[gnu::noinline]] void before_change(Symbol symbol, long first) {
  if (is_single_threaded() || local.inside == Inside::shim || current_thread() == nullptr) return;
  // Other threads hold back from borrowing while this one closes descriptors, so it does their chores.
  timeline::after_idling();
  if (local.thread->sync.held_lock_count == 0) trace::keep_headroom();
  note_descriptor_change(symbol == Symbol::dup2 || symbol == Symbol::dup3 ? INT_MAX
                                                                          : static_cast<int>(first));
}

}  // namespace

#define LIBSTAT_DESCRIPTOR_HOOK(name)                \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    before_change(Symbol::name, a);                  \
    return LIBSTAT_NEXT(name)(a, b, c, d, e, f);     \
  }
LIBSTAT_DESCRIPTOR_CALLS(LIBSTAT_DESCRIPTOR_HOOK)

LIBSTAT_COMMON_WORD(close);

}  // namespace libstat
