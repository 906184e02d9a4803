#include "shim/trace/thread.h"

#include "shim/platform/critical_section.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"

namespace libstat {

LIBSTAT_PER_IMAGE constinit Thread* all_threads = nullptr;

void run_with_stack_room(void (*function)(const void*), const void* argument) {
  constexpr size_t kRoomBytes = 4 << 10;
  if (is_on_own_stack(address_of(__builtin_frame_address(0)), kRoomBytes) || trace::process == nullptr ||
      !run_critical_section(function, argument, false)) {
    function(argument);
  }
}

}  // namespace libstat
