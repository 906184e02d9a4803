#pragma once

#include <string>
#include <string_view>

namespace libstat {

struct Demangled {
  std::string name;
  bool rust_library = false;
};

// The source name of a C, C++ or Rust symbol, without parameters, ABI tags, a version or a suffix such as
// ".cold".
Demangled demangle(std::string_view symbol);

}  // namespace libstat
