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

// Anyone else's function of that name may take and return anything, so it gets a tail call.
[[gnu::always_inline]] inline long sleep_in(Symbol symbol, void (*wake)(), auto... arguments) {
  const auto real = reinterpret_cast<long(*) LIBSTAT_ANY_PARAMETERS>(next_address(symbol));
  if (!is_next_libc(symbol)) return real(arguments...);
  const long result = real(arguments...);
  wake();
  return result;
}

[[gnu::noinline]] long read_and_wake LIBSTAT_ANY_PARAMETERS {
  return sleep_in(Symbol::read, timeline::after_reading, a, b, c, d, e, f);
}

}  // namespace

#define LIBSTAT_IDLING_HOOK(name)                                            \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) {                         \
    timeline::before_idling();                                               \
    return sleep_in(Symbol::name, timeline::after_idling, a, b, c, d, e, f); \
  }
LIBSTAT_IDLING_CALLS(LIBSTAT_IDLING_HOOK)

// Left alone where it can be, since it is called from small stacks and tight sandboxes.
LIBSTAT_HOOK(long, read, LIBSTAT_ANY_PARAMETERS) {
  const auto real = LIBSTAT_KNOWN_NEXT(read);
  return real != nullptr && !load(timeline::has_buffer_to_fill) ? real(a, b, c, d, e, f)
                                                                : read_and_wake(a, b, c, d, e, f);
}

#define LIBSTAT_JUMP_HOOK(name)                      \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    before_jumping();                                \
    return LIBSTAT_NEXT(name)(a, b, c, d, e, f);     \
  }
LIBSTAT_JUMP_CALLS(LIBSTAT_JUMP_HOOK)

LIBSTAT_COMMON_WORD(pause);
LIBSTAT_COMMON_WORD(poll);
LIBSTAT_COMMON_WORD(read);
LIBSTAT_COMMON_WORD(select);
LIBSTAT_COMMON_WORD(sleep);

}  // namespace libstat
