#pragma once

#include <sys/single_threaded.h>

#pragma weak __libc_single_threaded

namespace libstat {

// False once the process has started a second thread, even if that has ended. Always false on musl and before
// glibc 2.32, which start threads of their own where no hook sees it, and do not tell.
inline bool is_single_threaded() {
  return &__libc_single_threaded != nullptr && __libc_single_threaded != 0;
}

}  // namespace libstat
