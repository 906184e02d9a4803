// Finds the files of a recorded module on this machine. The paths come from a trace, so only regular files
// are opened, and only a file that is proved to be of the recorded build is returned.
#pragma once

#include "reporter/model/stacks.h"
#include "reporter/symbols/elf_file.h"
#include "reporter/symbols/options.h"

namespace libstat {

// A binary's .gnu_debuglink section.
struct DebugLink {
  std::string name;
  uint32_t crc = 0;
};

std::optional<DebugLink> debug_link(const ElfFile& binary);

// Each descriptor is -1 if there is no such file.
Descriptor open_regular(const std::string& path);

// Where the binary is gone, its debug file serves. Sets `other_build` if a file of its name did not match.
Descriptor open_binary(const Module& module, const SymbolOptions& options, bool& other_build);

Descriptor open_debug_file(const Module& module, const std::optional<DebugLink>& link,
                           const SymbolOptions& options);

// The file into which dwz moved what `debug_file` has in common with others.
Descriptor open_shared_debug_file(ElfFile& debug_file, const Module& module, const SymbolOptions& options);

// Where split DWARF may be, as a .dwp package or as one unit's .dwo file. The unit's id proves the build.
std::vector<std::string> package_paths(const Module& module, const SymbolOptions& options);
std::vector<std::string> split_file_paths(const Module& module, const std::string& build_directory,
                                          const std::string& name, const SymbolOptions& options);

}  // namespace libstat
