// A process's mappings, and which of their pages can hold a pointer that it stored.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "reporter/scan/address_range.h"

namespace libstat::scan {

struct FileId {
  uint32_t device_major = 0, device_minor = 0;
  uint64_t inode = 0;
  bool operator==(const FileId&) const = default;
};

struct Mapping {
  Range range;
  uint64_t offset = 0;
  FileId file;
  std::string name;  // a path, "[heap]", "[stack]", or nothing
  bool is_readable = false;
  bool is_writable = false;
  bool is_executable = false;
  bool is_shared = false;

  [[nodiscard]] bool is_anonymous() const { return file.inode == 0; }
  [[nodiscard]] bool is_of_glibc() const;
};

// In order of address. Throws Error if the kernel does not show them.
std::vector<Mapping> read_mappings(pid_t tid);

// Null if none holds the address.
const Mapping* mapping_at(const std::vector<Mapping>& mappings, uint64_t address);

// Pages that were never touched, or are still as their file has them, are left out: reading those would
// make them resident. So is a device's memory, of which the kernel shows no pages.
RangeSet written_pages(pid_t tid, const std::vector<Mapping>& mappings);

}  // namespace libstat::scan
