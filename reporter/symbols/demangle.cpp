#include "reporter/symbols/demangle.h"

// Or libiberty declares basename in a way that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "reporter/symbols/rust_names.h"

namespace libstat {

Demangled demangle(std::string_view symbol) {
  std::string plain(symbol.substr(0, symbol.find('@')));
  std::string name;
  const auto append = [](const char* text, size_t size, void* to) {
    static_cast<std::string*>(to)->append(text, size);
  };
  // Rust first: its older symbols are valid C++ ones too.
  if (rust_demangle_callback(plain.c_str(), DMGL_NO_OPTS, append, &name) != 0) {
    if (name.find('$') != std::string::npos) name = decode_rust_escapes(name);
    return {name, is_rust_library(plain, name)};
  }
  name.clear();
  // libiberty refuses symbols of over 1024 bytes to spare the stack, but nested templates reach that.
  constexpr size_t kMaxSymbolBytes = 8192;
  const int options = plain.size() <= kMaxSymbolBytes ? DMGL_NO_RECURSE_LIMIT : DMGL_NO_OPTS;
  if (cplus_demangle_v3_callback(plain.c_str(), options, append, &name) != 0) {
    for (size_t tag = 0; (tag = name.find("[abi:", tag)) != std::string::npos;)
      name.erase(tag, name.find(']', tag) - tag + 1);
    return {name};
  }
  for (const char* clone : {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."}) {
    if (const size_t at = plain.find(clone, 1); at != std::string::npos) plain.resize(at);
  }
  // A v0 symbol that is too new for libiberty still tells its crate.
  return {plain, plain.starts_with("_R") && is_rust_library(plain, "")};
}

}  // namespace libstat
