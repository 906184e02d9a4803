#include "shim/platform/libc.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "shim/platform/arch.h"
#include "shim/platform/atomic.h"
#include "shim/platform/elf.h"
#include "shim/platform/pages.h"

#pragma weak _r_debug

namespace libstat::libc {

using ForkHandler = void (*)();

#define LIBSTAT_WEAK [[gnu::weak, gnu::visibility("default")]]
LIBSTAT_WEAK extern void* glibc_stack_end asm("__libc_stack_end");
LIBSTAT_WEAK const char* glibc_version() asm("gnu_get_libc_version");
LIBSTAT_WEAK int glibc_on_exit(void (*handler)(int, void*), void* argument) asm("on_exit");
LIBSTAT_WEAK int glibc_at_fork(ForkHandler, ForkHandler, ForkHandler, void* owner) asm("__register_atfork");
LIBSTAT_WEAK int musl_at_fork(ForkHandler, ForkHandler, ForkHandler) asm("pthread_atfork");

namespace {

// The kernel's stack holds the count, the arguments, a null pointer and the environment (System V ABI).
char** find_arguments_below(char** variables) {
  static char* none[2];
  // A constructor may have moved the environment. The auxiliary vector's random bytes lie above the first.
  const uintptr_t address = address_of(variables);
  if (address < address_of(__builtin_frame_address(0)) || address > getauxval(AT_RANDOM)) return none;
  char** arguments = variables - 1;
  for (uintptr_t count = 0; address_of(arguments[-1]) != count; count++) arguments--;
  return arguments;
}

}  // namespace

const r_debug& loader_state() {
  return is_musl() ? *musl_loader_state : _r_debug;
}

const char* version() {
  return is_musl() ? "musl" : glibc_version();
}

char** initial_arguments() {
  if (!is_musl()) return static_cast<char**>(glibc_stack_end) + 1;
  static char** known;
  return known != nullptr ? known : known = find_arguments_below(environ);
}

ClockReader find_clock_reader() {
  const LoadedObject vdso = LoadedObject::containing(reinterpret_cast<void*>(getauxval(AT_SYSINFO_EHDR)));
  // x86-64's name, then aarch64's.
  for (const char* name : {"__vdso_clock_gettime", "__kernel_clock_gettime"}) {
    if (void* reader = vdso.function(name); reader != nullptr) return reinterpret_cast<ClockReader>(reader);
  }
  return [](clockid_t clock, timespec* now) {
    return static_cast<int>(
        arch::system_call(SYS_clock_gettime, clock, reinterpret_cast<long>(now), 0, 0, 0, 0));
  };
}

void call_around_fork(ForkHandler prepare, ForkHandler in_parent, ForkHandler in_child) {
  is_musl() ? musl_at_fork(prepare, in_parent, in_child)
            : glibc_at_fork(prepare, in_parent, in_child, nullptr);
}

void call_at_exit(void (*handler)(int, void*)) {
  if (!is_musl()) glibc_on_exit(handler, nullptr);
}

// Before glibc 2.34 these are in libpthread, which a program may load late or never. The shim's own calls
// link to the definitions here, which look them up on first use.
#define LIBSTAT_IMPORT_LATE(name)                                                                \
  [[gnu::visibility("hidden")]] int late_##name(long a, long b, long c) asm(#name);              \
  int late_##name(long a, long b, long c) {                                                      \
    static void* known;                                                                          \
    if (load(known) == nullptr) store(known, definer_in_libc(#name).function(#name));            \
    return known == nullptr ? ENOSYS : reinterpret_cast<decltype(&late_##name)>(known)(a, b, c); \
  }
LIBSTAT_IMPORT_LATE(pthread_attr_getstack)
LIBSTAT_IMPORT_LATE(pthread_attr_getstacksize)
LIBSTAT_IMPORT_LATE(pthread_key_create)
LIBSTAT_IMPORT_LATE(pthread_key_delete)
LIBSTAT_IMPORT_LATE(pthread_setspecific)
LIBSTAT_IMPORT_LATE(pthread_testcancel)

}  // namespace libstat::libc
