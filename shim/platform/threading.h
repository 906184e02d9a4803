#pragma once

#include <sys/single_threaded.h>

namespace libstat {

// False once the process has started a second thread, even if that has ended.
inline bool is_single_threaded() {
  return __libc_single_threaded != 0;
}

}  // namespace libstat
