// Finds the files of a recorded module on this machine. The paths come from a trace, so only regular files
// are opened, and only a file that is proved to be of the recorded build is returned.
#pragma once

#include <span>

#include "reporter/model/stacks.h"
#include "reporter/symbols/options.h"

namespace libstat {

// Each returns a descriptor that the caller owns, or -1.

// Sets `other_build` if a file of that name was there, but did not match.
int open_binary(const Module& module, const SymbolOptions& options, bool& other_build);

// A binary's .gnu_debuglink section.
struct DebugLink {
  std::string name;
  uint32_t crc = 0;
};

int open_debug_file(const Module& module, const std::optional<DebugLink>& link, const SymbolOptions& options);

// The file into which dwz moved what several debug files have in common.
int open_shared_debug_file(const std::string& path, std::span<const uint8_t> build_id,
                           const SymbolOptions& options);

}  // namespace libstat
