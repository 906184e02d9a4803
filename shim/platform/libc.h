// The C library that the program runs on: glibc from 2.17 on, or musl. What only some of them have is
// imported weakly, so that no loader refuses the shim. imports.c lists what all of them have.
#pragma once

#include <link.h>

#include <ctime>

namespace libstat::libc {

// musl's pointer to the loader's list of objects. glibc's list is `_r_debug`.
[[gnu::weak, gnu::visibility("default")]] extern r_debug* musl_loader_state asm("_dl_debug_addr");

inline bool is_musl() {
  return &musl_loader_state != nullptr;
}

const r_debug& loader_state();

// glibc's version, such as "2.36". musl does not tell its own, so that is "musl".
const char* version();

// The arguments as the kernel passed them, which the first environment follows.
char** initial_arguments();

// The kernel's own, from the vDSO. Before glibc 2.31, libc's crashes if it is called ahead of its
// constructor.
using ClockReader = int (*)(clockid_t, timespec*);
ClockReader find_clock_reader();

void call_around_fork(void (*prepare)(), void (*in_parent)(), void (*in_child)());

// glibc calls `handler` after the handlers that were registered later, and after all destructors. musl
// has no such call.
void call_at_exit(void (*handler)(int status, void* unused));

}  // namespace libstat::libc
