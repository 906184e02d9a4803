#include "reporter/symbols/wrappers.h"

#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

// clang-format off
constexpr const char* kRuntimeModules[] = {
    "libc.so*", "libc-2.*", "ld-linux*", "ld-2.*", "libpthread[.-]*", "libdl[.-]*", "libgcc_s.so*",
    "libstdc++.so*", "libc++.so*", "libc++abi.so*", "libjemalloc.so*", "libmimalloc*.so*", "libtcmalloc*.so*"};

constexpr const char* kLibrarySources[] = {
    "*/include/c++/*", "*/include/*/c++/*", "/rustc/*/library/*", "/rust/deps/*", "*/rustlib/src/rust/library/*",
    "/usr/src/rustc-*/library/*"};

// These may call back into the program.
constexpr const char* kLibraryFunctions[] = {
    "std::*", "__gnu_cxx::*", "__gthread_*", "boost::container::*", "absl::*container_internal::*"};

constexpr const char* kAllocationHelpers[] = {
    "malloc", "calloc", "realloc", "strdup", "strndup", "operator new*",
    "__rust_*alloc*", "__rdl_*", "__rg_*", "__rustc::*",
    // GNU programs and git
    "x[mc]alloc", "xrealloc", "xreallocarray", "x[nzi]malloc", "xzalloc", "x2realloc", "x2nrealloc", "xpalloc",
    "xmallocz", "do_xmalloc", "do_xmallocz", "xstrdup", "xstrndup", "xmemdup", "xmemdupz",
    // Redis
    "z[mc]alloc", "zrealloc", "z[mc]alloc_usable", "zrealloc_usable", "ztry*alloc*", "zstrdup",
    // GLib, OpenSSL, FFmpeg, nginx and jq
    "g_malloc*", "g_realloc*", "g_try_*alloc*", "g_slice_alloc*", "g_strdup", "g_strndup", "g_memdup*",
    "CRYPTO_[mz]alloc", "CRYPTO_realloc", "av_[mc]alloc*", "av_realloc*", "ngx_alloc", "ngx_calloc",
    "ngx_memalign", "jv_mem_*",
    // Python, Ruby, Perl and Lua
    "PyMem_*", "_PyMem_*", "PyObject_[MC]alloc", "PyObject_Realloc", "_PyObject_[MC]alloc", "_PyObject_Realloc",
    "ruby_x*alloc*", "objspace_x*alloc*", "Perl_safesys*alloc", "l_alloc", "luaM_*",
    // SQLite
    "sqlite3_malloc*", "sqlite3_realloc*", "sqlite3Malloc*", "sqlite3Realloc", "sqlite3Mem*alloc",
    "sqlite3Db*alloc*", "dbMallocRawFinish",
    // LLVM and Qt
    "llvm::allocate_buffer", "llvm::safe_*alloc", "llvm::SmallVectorBase<*", "QArrayData::*allocate*"};
// clang-format on

bool glob_matches(const char* pattern, std::string_view text) {
  return fnmatch(pattern, std::string(text).c_str(), 0) == 0;
}

bool any_glob_matches(std::span<const char* const> patterns, const std::string& text) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const char* pattern) { return fnmatch(pattern, text.c_str(), 0) == 0; });
}

}  // namespace

bool is_runtime_module(std::string_view path) {
  return any_glob_matches(kRuntimeModules, std::string(base_name(path)));
}

bool is_known_wrapper(const Frame& frame) {
  if (frame.file && any_glob_matches(kLibrarySources, *frame.file)) return true;
  return frame.rust_library || is_allocation_helper(frame) ||
         (frame.function && any_glob_matches(kLibraryFunctions, *frame.function));
}

bool is_allocation_helper(const Frame& frame) {
  return frame.function && any_glob_matches(kAllocationHelpers, *frame.function);
}

bool frame_matches(const Frame& frame, const std::string& pattern) {
  const std::string name = frame_name(frame);
  std::string plain = without_template_arguments(name);
  for (size_t at = 0; (at = plain.find("<>", at)) != std::string::npos;) plain.erase(at, 2);
  const auto matches_path = [&](const std::optional<std::string>& path) {
    return path && (glob_matches(pattern.c_str(), base_name(*path)) ||
                    (pattern.find('/') != std::string::npos && glob_matches(pattern.c_str(), *path)));
  };
  return name == pattern || glob_matches(pattern.c_str(), name) || glob_matches(pattern.c_str(), plain) ||
         glob_matches(("*::" + pattern).c_str(), plain) || matches_path(frame.file) ||
         matches_path(frame.module);
}

}  // namespace libstat
