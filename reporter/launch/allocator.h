// Swapping a program's allocator.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reporter/model/run.h"

namespace libstat {

struct Allocator {
  std::string name;                    // as it was asked for
  std::optional<std::string> family;   // "glibc", "mimalloc", "jemalloc" or "tcmalloc"
  std::vector<std::string> libraries;  // to preload
};

// `name` is a family or the path of a library. Throws Error if it is unknown or the loader cannot load it.
Allocator find_allocator(const std::string& name, const std::string& program_path);

// The family that a library's file name shows.
std::optional<std::string> allocator_family(const std::string& library);

// Throws Error if no process of the run used the allocator. Returns a remark if only some did.
std::optional<std::string> verify_allocator(const Allocator& allocator, const Run& run);

}  // namespace libstat
