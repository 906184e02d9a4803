// One source-level frame. Its strings come from the program's files, so they may be anything.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace libstat {

struct Frame {
  std::optional<std::string> function;  // demangled, without parameters
  std::optional<std::string> file;
  std::optional<uint32_t> line;
  std::optional<std::string> module;  // its path as recorded; empty for generated code
  uint64_t address = 0;               // within the call, as the module's ELF file numbers it
  bool inlined = false;               // into the next frame outwards
  bool rust_library = false;
};

// Innermost first. The frames belong to a Symbolizer.
using Stack = std::vector<const Frame*>;

// "std::vector<>::push_back" for any instance of it.
std::string without_template_arguments(std::string_view function);

// "Cache::insert", or "libcache.so+0x1a2b" where the function is unknown.
std::string frame_name(const Frame& frame);

// "cache.cpp:88", or else "libcache.so". Empty if frame_name has said all that is known.
std::string frame_place(const Frame& frame);

// "Cache::insert (cache.cpp:88)". A null frame is "(no stack)".
std::string frame_label(const Frame* frame);

}  // namespace libstat
