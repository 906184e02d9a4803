// Lets libdw read sections that we chose. Its own reader knows neither zstd nor .dwp files in Debian 12, and
// opens the other files that a unit names without checking what they are.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <vector>

#include "reporter/symbols/elf_file.h"

namespace libstat {

using DwarfSections = std::map<std::string, SectionBytes>;

// Those that names and lines need. `suffix` is ".dwo" in a file of split DWARF.
DwarfSections dwarf_sections(ElfFile& file, const std::string& suffix = "");

// The sections' bytes are not copied, and must outlive it.
class DwarfView {
 public:
  explicit DwarfView(const DwarfSections& sections);

  // Null if the sections hold no DWARF.
  [[nodiscard]] Dwarf* get() const { return dwarf_.get(); }
  [[nodiscard]] std::vector<Dwarf_Die> units() const;

 private:
  std::vector<char> image_;
  OwnedElf elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
};

// Also from the entry's declaration or abstract origin. Null if absent.
const char* string_attribute(Dwarf_Die die, unsigned name);

std::optional<Dwarf_Word> number_attribute(Dwarf_Die die, unsigned name);

}  // namespace libstat
