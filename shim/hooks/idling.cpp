// Calls in which a thread may sleep, and the jumps by which a signal handler leaves them.
#include "shim/hooks/next.h"
#include "shim/platform/descriptors.h"
#include "shim/sync/waits.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

// A handler that interrupted one of our hooks is not coming back to it.
[[gnu::noinline]] void before_jumping() {
  if (local.inside != Inside::program) {
    local.inside = Inside::program;
    update_gates();
  }
  abandon_descriptor_changes();
  if (local.thread->record != nullptr) abandon_wait(*local.thread);
}

}  // namespace

#define LIBSTAT_HOOK_AFTER(name, prepare)            \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    prepare();                                       \
    return LIBSTAT_NEXT(name)(a, b, c, d, e, f);     \
  }
#define LIBSTAT_IDLING_HOOK(name) LIBSTAT_HOOK_AFTER(name, timeline::before_idling)
#define LIBSTAT_JUMP_HOOK(name) LIBSTAT_HOOK_AFTER(name, before_jumping)
LIBSTAT_IDLING_CALLS(LIBSTAT_IDLING_HOOK)
LIBSTAT_JUMP_CALLS(LIBSTAT_JUMP_HOOK)

}  // namespace libstat
