#include "shim/stacks/libunwind.h"

#include "shim/platform/arch.h"

#ifdef LIBSTAT_LIBUNWIND_TARGET

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "shim/platform/pages.h"
#include "shim/platform/rebind.h"
#include "shim/trace/readable.h"

namespace libstat::libunwind {
namespace {

int (*trace_stack)(void**, int);
void (*flush_cache)(unw_addr_space_t, unw_word_t, unw_word_t);
unw_addr_space_t address_space;
uint64_t cached_epoch;

// The program may use the same copy of libunwind. For its calls, everything below passes through.
constinit thread_local bool ours = false;

template <auto kReplacement>
decltype(kReplacement) original;

template <auto kReplacement, class Result, class... Arguments>
Result replaced(Arguments... arguments) {
  return (ours ? kReplacement : original<kReplacement>)(arguments...);
}

// Its frame cache hangs from a thread-local pointer. Giving it this block instead makes one cache serve all
// threads, and lets us drop it: unw_flush_cache does not.
alignas(16) char thread_locals[256];
bool has_our_thread_locals;
bool has_cached;
std::span<char> frame_cache;
int lost_cache_count;

void* find_thread_local(const uint64_t* module_and_offset) {
  has_our_thread_locals = true;
  return thread_locals + module_and_offset[1] % sizeof thread_locals;
}

int skip_thread_exit_cleanup(pthread_key_t /*key*/, const void* /*value*/) {
  return 0;
}

void* map_memory(void* /*hint*/, size_t bytes, int /*protection*/, int /*flags*/, int /*fd*/,
                 off_t /*offset*/) {
  constexpr size_t kLeastFrameCacheBytes = 256 << 10;
  void* memory = map_table(bytes);
  if (memory != nullptr && bytes >= kLeastFrameCacheBytes) frame_cache = {static_cast<char*>(memory), bytes};
  return memory == nullptr ? MAP_FAILED : memory;
}

int unmap_memory(void* memory, size_t bytes) {
  unmap_table(memory, bytes);
  return 0;
}

// It would test addresses by writing them to a pipe, whose numbers the program may since have reused.
int refuse_pipe(int* /*fds*/, int /*flags*/) {
  return -1;
}

int skip_mincore(void* /*start*/, size_t /*bytes*/, unsigned char* flags) {
  *flags = 1;
  return 0;
}

int skip_signal_mask(int /*how*/, const sigset_t* /*mask*/, sigset_t* /*before*/) {
  return 0;
}

// dl_iterate_phdr takes the loader's lock. Only the object that holds the address is wanted, and the
// address is the first member of what libunwind passes.
int visit_one_object(int (*visit)(dl_phdr_info*, size_t, void*), void* search) {
  const LoadedObject object = LoadedObject::containing(*static_cast<void**>(search));
  if (!object) return 0;
  const auto segments = object.segments();
  // Without this table, libunwind would open the object's file.
  if (std::ranges::find(segments, PT_GNU_EH_FRAME, &Elf64_Phdr::p_type) == segments.end()) return 0;
  dl_phdr_info info{};
  info.dlpi_addr = object.bias();
  info.dlpi_name = object.path().data();
  info.dlpi_phdr = segments.data();
  info.dlpi_phnum = static_cast<Elf64_Half>(segments.size());
  return visit(&info, sizeof info, search);
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                  void* /*cursor*/) {
  if (!is_readable(address, address_of(__builtin_frame_address(0)))) return -UNW_EINVAL;
  auto* word = reinterpret_cast<void*>(address);
  std::memcpy(write != 0 ? word : value, write != 0 ? value : word, sizeof *value);
  return 0;
}

template <auto kReplacement>
const void* replace_import(const char* name) {
  const LoadedObject definer = definer_of(name, LoadedObject::executable());
  original<kReplacement> = reinterpret_cast<decltype(kReplacement)>(definer.function(name));
  return reinterpret_cast<const void*>(static_cast<decltype(kReplacement)>(replaced<kReplacement>));
}

void replace_imports(const LoadedObject& library) {
  rebind(library, [&](const Elf64_Rela& relocation, const void* /*target*/) -> const void* {
    const char* name = library.name_of(relocation);
    const std::string_view text = name;
    if (text == "__tls_get_addr") return replace_import<find_thread_local>(name);
    if (text == "pthread_setspecific") return replace_import<skip_thread_exit_cleanup>(name);
    if (text == "mmap") return replace_import<map_memory>(name);
    if (text == "munmap") return replace_import<unmap_memory>(name);
    if (text == "pipe2") return replace_import<refuse_pipe>(name);
    if (text == "mincore") return replace_import<skip_mincore>(name);
    if (text == "sigprocmask") return replace_import<skip_signal_mask>(name);
    if (text == "dl_iterate_phdr") return replace_import<visit_one_object>(name);
    // Its locks are not the program's, and must not be counted.
    if (text == "pthread_mutex_lock") return next_definer_of(name).function(name);
    return nullptr;
  });
}

}  // namespace

bool load(void* (*open)(const char*, int)) {
  // RTLD_LOCAL, because it also defines _Unwind_*, which would displace the C++ runtime's.
  auto* map = static_cast<link_map*>(open("libunwind.so.8", RTLD_NOW | RTLD_LOCAL));
  if (map == nullptr) {
    dlerror();
    return false;
  }
  const LoadedObject library(map);
  auto* space =
      static_cast<unw_addr_space_t*>(library.function("_UL" LIBSTAT_LIBUNWIND_TARGET "_local_addr_space"));
  auto* accessors_of = reinterpret_cast<unw_accessors_t* (*)(unw_addr_space_t)>(
      library.function("_U" LIBSTAT_LIBUNWIND_TARGET "_get_accessors"));
  flush_cache =
      reinterpret_cast<decltype(flush_cache)>(library.function("_U" LIBSTAT_LIBUNWIND_TARGET "_flush_cache"));
  if (space == nullptr || accessors_of == nullptr || flush_cache == nullptr) return false;
  replace_imports(library);
  if (original<visit_one_object> == nullptr) return false;

  address_space = *space;
  ours = true;
  unw_accessors_t* accessors = accessors_of(address_space);
  ours = false;
  original<access_memory> = accessors->access_mem;
  accessors->access_mem = replaced<access_memory>;
  trace_stack = reinterpret_cast<decltype(trace_stack)>(library.function("unw_backtrace"));
  return trace_stack != nullptr;
}

void give_up() {
  trace_stack = nullptr;
}

bool is_ready(uint64_t code_epoch) {
  // Some versions make system calls of their own, which a filter may forbid.
  if (trace_stack == nullptr || code_epoch % 2 != 0 || seccomp::confined) return false;
  if (code_epoch != cached_epoch && has_cached) {
    // From version 1.8 it maps the cache behind our back, and each one dropped is lost.
    constexpr int kMostLostCaches = 32;
    if (!has_our_thread_locals || (frame_cache.empty() && lost_cache_count == kMostLostCaches)) return false;
    lost_cache_count += frame_cache.empty() ? 1 : 0;
    has_cached = false;
    unmap_table(frame_cache.data(), frame_cache.size());
    frame_cache = {};
    std::memset(thread_locals, 0, sizeof thread_locals);
    ours = true;
    flush_cache(address_space, 0, 0);
    ours = false;
  }
  cached_epoch = code_epoch;
  return true;
}

size_t backtrace(std::span<void*> addresses) {
  ours = has_cached = true;
  const int depth = trace_stack(addresses.data(), static_cast<int>(addresses.size()));
  ours = false;
  return static_cast<size_t>(std::max(depth, 0));
}

}  // namespace libstat::libunwind

#else

namespace libstat::libunwind {

// On this processor, GCC's unwinder takes every stack.
bool load(void* (* /*open*/)(const char*, int)) {
  return false;
}
void give_up() {}
bool is_ready(uint64_t /*code_epoch*/) {
  return false;
}
size_t backtrace(std::span<void*> /*addresses*/) {
  return 0;
}

}  // namespace libstat::libunwind

#endif
