#include "shim/heap/allocators/sanitizer.h"

#include "shim/platform/arena.h"
#include "shim/platform/critical_section.h"

namespace libstat::sanitizer {
namespace {

constexpr const char* kInstallHooks = "__sanitizer_install_malloc_and_free_hooks";

void (*ignore_leak)(const void* block);

// LeakSanitizer passes over the loader's blocks, which it knows by their caller.
void excuse_loader_block(const void* block, const void* caller) {
  const LoadedObject object = LoadedObject::containing(caller);
  if (object && object.symbol("_r_debug") != nullptr && object != LoadedObject::executable())
    ignore_leak(block);
}

}  // namespace

bool is_in(const LoadedObject& library) {
  return library.symbol("__sanitizer_print_stack_trace") != nullptr;
}

void describe(Allocator& described) {
  // It aborts if it is asked about a block from before it was ready.
  described.usable_size = nullptr;
  // A block's address in our static data would hide its leak from the sanitizer, which scans no mappings.
  arena::avoid_static_block();
  avoid_static_stack();
  ignore_leak = reinterpret_cast<decltype(ignore_leak)>(described.library.function("__lsan_ignore_object"));
  if (ignore_leak != nullptr) described.tell_caller = excuse_loader_block;
}

bool can_report_calls(const LoadedObject& library) {
  // UndefinedBehaviorSanitizer has the function too, but no allocator.
  return library.symbol(kInstallHooks) != nullptr && library.symbol("__interceptor_malloc") != nullptr;
}

bool report_calls(const LoadedObject& library, AfterAllocation after_allocation, BeforeFree before_free) {
  const auto install =
      reinterpret_cast<int (*)(AfterAllocation, BeforeFree)>(library.function(kInstallHooks));
  return install(after_allocation, before_free) != 0;
}

}  // namespace libstat::sanitizer
