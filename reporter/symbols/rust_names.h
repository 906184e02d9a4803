// What libiberty's demangler leaves undone for Rust.
#pragma once

#include <string>
#include <string_view>

namespace libstat {

// In a legacy name it stops decoding a component at the first letter outside ASCII, as in "gr$uf6$$udf$e".
std::string decode_rust_escapes(std::string_view name);

// Whether the standard library defines the function, as opposed to a crate that implements one of its traits
// or extends one of its types. `name` is `symbol` demangled.
bool is_rust_library(std::string_view symbol, std::string_view name);

}  // namespace libstat
