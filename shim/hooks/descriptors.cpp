#include "shim/platform/descriptors.h"

#include "shim/hooks/next.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

long change_descriptors(Symbol symbol, long a, long b, long c) {
  const auto real = reinterpret_cast<long (*)(long, long, long)>(next_address(symbol));
  if (__libc_single_threaded != 0 || local.inside == Inside::shim || current_thread() == nullptr)
    return real(a, b, c);
  begin_descriptor_change(symbol == Symbol::dup2 || symbol == Symbol::dup3 ? INT_MAX : static_cast<int>(a));
  // Other threads hold back from sampling while this one closes descriptors.
  if (timeline::may_be_due() && !local.is_shared) {
    Work work(*local.thread);
    timeline::offer(work);
  }
  const long result = real(a, b, c);
  end_descriptor_change();
  return result;
}

}  // namespace

#define LIBSTAT_DESCRIPTOR_HOOK(name)                  \
  LIBSTAT_HOOK(long, name, (long a, long b, long c)) { \
    return change_descriptors(Symbol::name, a, b, c);  \
  }
LIBSTAT_DESCRIPTOR_CALLS(LIBSTAT_DESCRIPTOR_HOOK)

}  // namespace libstat
