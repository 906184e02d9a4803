#include "shim/platform/per_image.h"

#include <algorithm>
#include <cstddef>

#include "shim/platform/arena.h"

namespace libstat {

// The linker defines both for a section whose name is an identifier.
[[gnu::visibility("hidden")]] extern std::byte image_state_start[] asm("__start_libstat_per_image");
[[gnu::visibility("hidden")]] extern std::byte image_state_end[] asm("__stop_libstat_per_image");

namespace {

std::byte* state_at_load;

size_t image_state_bytes() {
  return address_of(image_state_end) - address_of(image_state_start);
}

}  // namespace

void remember_image_state() {
  // The arena's first block is static, so this cannot fail.
  state_at_load = static_cast<std::byte*>(arena::allocate(image_state_bytes()));
  std::copy_n(image_state_start, image_state_bytes(), state_at_load);
}

void renew_image_state() {
  std::copy_n(state_at_load, image_state_bytes(), image_state_start);
}

}  // namespace libstat
