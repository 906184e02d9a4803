#include "shim/trace/views.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "shim/platform/arena.h"
#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"

namespace libstat::trace {
namespace {

struct View {
  char* start;
  size_t bytes;
  uint64_t offset;
  View* older;
};
// A fork inherits the views, so this is not per image.
View* newest_view;

// An old size of 0 makes mremap map the same file again (mremap(2)).
char* stretch_view(uint64_t offset, size_t bytes) {
  const View* base = load(newest_view);
  while (base != nullptr && base->offset > offset) base = base->older;
  if (base == nullptr) return nullptr;
  const size_t lead_bytes = offset - base->offset;
  auto* start = static_cast<char*>(
      mapped_or_null(Kernel::call(SYS_mremap, base->start, 0, lead_bytes + bytes, MREMAP_MAYMOVE)));
  if (start == nullptr) return nullptr;
  if (lead_bytes != 0) Kernel::call(SYS_munmap, start, lead_bytes);
  return start + lead_bytes;
}

// Tells the reporter, if the header is still ours. The kernel compares and stores for us, since it gets an
// error where we would get another SIGBUS.
void mark_stopped() {
  if (word_holds(&header->start_ns, static_cast<uint32_t>(seal))) {
    Kernel::call(SYS_futex, &header->flags, FUTEX_WAKE_OP_PRIVATE, 0, 0, &header->flags,
                 FUTEX_OP(FUTEX_OP_OR, format::kRecordingStopped, FUTEX_OP_CMP_EQ, 0));
  }
}

}  // namespace

void* map_view(long fd, uint64_t offset, size_t bytes) {
  auto* view = arena::make<View>();
  if (view == nullptr) return nullptr;
  // Pages may be larger than the file's blocks.
  const uint64_t lead_bytes = offset % page_bytes();
  view->offset = offset - lead_bytes;
  view->bytes = bytes + lead_bytes;
  view->start = fd >= 0 ? static_cast<char*>(map_unlocked(0, view->bytes, MAP_SHARED, fd, view->offset))
                        : stretch_view(view->offset, view->bytes);
  if (view->start == nullptr) return nullptr;
  do view->older = load(newest_view);
  while (!replace(newest_view, view->older, view));
  return view->start + lead_bytes;
}

bool is_in_view(const void* address) {
  for (const View* view = load(newest_view); view != nullptr; view = view->older) {
    if (address_of(address) - address_of(view->start) < view->bytes) return true;
  }
  return false;
}

void unlock_views() {
  for (const View* view = load(newest_view); view != nullptr; view = view->older)
    Kernel::call(SYS_munlock, view->start, view->bytes);
}

bool abandon() {
  store(is_abandoned, true);
  if (header != nullptr) mark_stopped();
  bool is_blank = true;
  for (const View* view = load(newest_view); view != nullptr; view = view->older) {
    // In one step, since other threads are using it.
    is_blank &= Kernel::call(SYS_mmap, view->start, view->bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) >= 0;
  }
  return is_blank;
}

}  // namespace libstat::trace
