// With -gsplit-dwarf a binary keeps only a skeleton of each unit, with its lines and addresses. The functions
// are in a .dwo file, or in a .dwp package of such files.
#pragma once

#include <deque>

#include "reporter/model/stacks.h"
#include "reporter/symbols/dwarf_view.h"
#include "reporter/symbols/options.h"

namespace libstat {

// The .dwo file that a unit names. Null unless it is a skeleton.
const char* split_file_name(Dwarf_Die unit);

class SplitDwarf {
 public:
  // `skeletons` is the file that holds them. The arguments must outlive this.
  SplitDwarf(ElfFile& skeletons, const Module& module, const SymbolOptions& options)
      : skeletons_(skeletons), module_(module), options_(options) {}

  // The root of the full unit, if a file has one with the skeleton's id. libdw does not know that the two
  // belong together, so it takes the unit's base address for 0.
  std::optional<Dwarf_Die> find(Dwarf_Die skeleton);

 private:
  std::optional<Dwarf_Die> read_unit(DwarfSections sections, Dwarf_Die skeleton);

  ElfFile& skeletons_;
  const Module& module_;
  const SymbolOptions& options_;
  std::optional<std::vector<ElfFile>> packages_;
  std::deque<ElfFile> files_;
  std::deque<DwarfView> views_;
};

}  // namespace libstat
