#include "reporter/symbols/demangle.h"

// Or libiberty declares basename in a way that clashes with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace libstat {

Demangled demangle(std::string_view symbol) {
  std::string plain(symbol.substr(0, symbol.find('@')));
  std::string name;
  const auto append = [](const char* text, size_t size, void* to) {
    static_cast<std::string*>(to)->append(text, size);
  };
  // Rust first: its older symbols are valid C++ ones too.
  if (rust_demangle_callback(plain.c_str(), DMGL_NO_OPTS, append, &name) != 0) return {name, true};
  name.clear();
  if (cplus_demangle_v3_callback(plain.c_str(), DMGL_NO_OPTS, append, &name) != 0) {
    for (size_t tag = 0; (tag = name.find("[abi:", tag)) != std::string::npos;)
      name.erase(tag, name.find(']', tag) - tag + 1);
    return {name};
  }
  for (const char* clone : {".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."}) {
    if (const size_t at = plain.find(clone, 1); at != std::string::npos) plain.resize(at);
  }
  return {plain};
}

}  // namespace libstat
