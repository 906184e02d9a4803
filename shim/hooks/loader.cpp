// dlopen searches from the object that calls it, so these hooks must end in a tail call.
#include <dlfcn.h>

#include "shim/hooks/next.h"
#include "shim/hooks/redirect.h"
#include "shim/stacks/frames.h"

namespace libstat {
namespace {

[[gnu::noinline]] void prepare_to_load(int flags, bool new_namespace) {
  if (((flags & RTLD_DEEPBIND) == 0 && !new_namespace) || current_thread() == nullptr) return;
  if (new_namespace || !redirect_libc_malloc()) trace::set_flag(format::kHeapBypassed);
}

}  // namespace

LIBSTAT_HOOK(void*, dlopen, (const char* path, int flags)) {
  prepare_to_load(flags, false);
  return LIBSTAT_NEXT(dlopen)(path, flags);
}

LIBSTAT_HOOK(void*, dlmopen, (Lmid_t name_space, const char* path, int flags)) {
  prepare_to_load(flags, name_space != LM_ID_BASE);
  return LIBSTAT_NEXT(dlmopen)(name_space, path, flags);
}

// AddressSanitizer refuses to start behind another preload, unless it is told that this is meant.
LIBSTAT_HOOK(const char*, __asan_default_options, ()) {
  return "verify_asan_link_order=0";
}

LIBSTAT_HOOK(int, dlclose, (void* handle)) {
  begin_unloading();
  const int result = LIBSTAT_NEXT(dlclose)(handle);
  end_unloading();
  return result;
}

}  // namespace libstat
