// Calls in which a thread may sleep, and the jumps by which a signal handler leaves them.
#include <csetjmp>

#include "shim/hooks/next.h"
#include "shim/sync/waits.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/readable.h"

namespace libstat {
namespace {

// A handler that interrupted one of our hooks is not coming back to it.
[[gnu::noinline]] void before_jumping(Symbol symbol, long buffer) {
  if (bus_errors::blocked_with && is_next_libc(symbol) &&
      reinterpret_cast<const __jmp_buf_tag*>(buffer)->__mask_was_saved != 0)
    bus_errors::before_restoring_mask();
  if (local.inside != Inside::program) {
    local.inside = Inside::program;
    update_gates();
  }
  if (local.thread->record != nullptr && current_thread() != nullptr) abandon_wait(*local.thread);
}

// A handler that runs during the wait must not have SIGBUS blocked: see trace/bus_errors.h. The kernel reads
// only the first word of a mask.
void pass_without_bus(long& mask_argument, uint64_t& copy) {
  const auto* mask = reinterpret_cast<const uint64_t*>(mask_argument);
  if (!bus_errors::is_watching || !is_readable(mask, sizeof *mask) || (*mask & bus_errors::kBit) == 0) return;
  copy = *mask & ~bus_errors::kBit;
  mask_argument = reinterpret_cast<long>(&copy);
}

[[gnu::noinline]] long sleep_in_libc(Symbol symbol, long a, long b, long c, long d, long e, long f) {
  uint64_t mask = 0;
  if (symbol == Symbol::sigsuspend) pass_without_bus(a, mask);
  if (symbol == Symbol::ppoll || symbol == Symbol::__ppoll_chk) pass_without_bus(d, mask);
  if (symbol == Symbol::epoll_pwait) pass_without_bus(e, mask);
  if (symbol == Symbol::pselect) pass_without_bus(f, mask);
  const long result =
      reinterpret_cast<long(*) LIBSTAT_ANY_PARAMETERS>(next_address(symbol))(a, b, c, d, e, f);
  timeline::after_idling();
  return result;
}

[[gnu::always_inline]] inline long sleep_in(Symbol symbol, long a, long b, long c, long d, long e, long f) {
  const auto real = reinterpret_cast<long(*) LIBSTAT_ANY_PARAMETERS>(next_address(symbol));
  // Anyone else's function of that name may take and return anything, so it gets a tail call.
  if (!is_next_libc(symbol)) return real(a, b, c, d, e, f);
  return sleep_in_libc(symbol, a, b, c, d, e, f);
}

}  // namespace

#define LIBSTAT_IDLING_HOOK(name)                    \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    timeline::before_idling();                       \
    return sleep_in(Symbol::name, a, b, c, d, e, f); \
  }
LIBSTAT_IDLING_CALLS(LIBSTAT_IDLING_HOOK)

// Left alone where it can be, since it is called from small stacks and tight sandboxes.
#define LIBSTAT_READ_HOOK(name)                                                          \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) {                                     \
    return load(timeline::has_buffer_to_fill) ? sleep_in(Symbol::name, a, b, c, d, e, f) \
                                              : LIBSTAT_NEXT(name)(a, b, c, d, e, f);    \
  }
LIBSTAT_READ_HOOK(read)
LIBSTAT_READ_HOOK(__read_chk)

#define LIBSTAT_JUMP_HOOK(name)                      \
  LIBSTAT_HOOK(long, name, LIBSTAT_ANY_PARAMETERS) { \
    before_jumping(Symbol::name, a);                 \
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
