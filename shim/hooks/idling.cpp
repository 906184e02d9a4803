// Calls in which a thread may sleep, and the jumps by which a signal handler leaves them.
#include "shim/hooks/next.h"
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
  if (local.thread->record != nullptr && current_thread() != nullptr) abandon_wait(*local.thread);
}

// Anyone else's function of that name may take and return anything, so it gets a tail call.
[[gnu::always_inline]] inline long sleep_in(Symbol symbol, auto... arguments) {
  const auto real = reinterpret_cast<long(*) LIBSTAT_ANY_PARAMETERS>(next_address(symbol));
  if (!is_next_libc(symbol)) return real(arguments...);
  const long result = real(arguments...);
  timeline::after_idling();
  return result;
}

// A tree's RSS is summed from each process's next sample, so one that fills a buffer from a pipe needs them.
bool is_read_worth_watching() {
  return load(timeline::has_buffer_to_fill) && load(trace::header->process_count) > 1;
}

}  // namespace

#define LIBSTAT_IDLING_HOOK(name)                    \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    timeline::before_idling();                       \
    return sleep_in(Symbol::name, a, b, c, d, e, f); \
  }
LIBSTAT_IDLING_CALLS(LIBSTAT_IDLING_HOOK)

// Left alone where it can be, since it is called from small stacks and tight sandboxes.
#define LIBSTAT_READ_HOOK(name)                                                \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) {                           \
    return is_read_worth_watching() ? sleep_in(Symbol::name, a, b, c, d, e, f) \
                                    : LIBSTAT_NEXT(name)(a, b, c, d, e, f);    \
  }
LIBSTAT_READ_HOOK(read)
LIBSTAT_READ_HOOK(__read_chk)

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
LIBSTAT_COMMON_WORD(usleep);

}  // namespace libstat
