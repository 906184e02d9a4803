// Source lines and inlined calls, from one module's DWARF.
#pragma once

#include <unordered_map>

#include "reporter/symbols/frame.h"
#include "reporter/symbols/ranges.h"
#include "reporter/symbols/split_dwarf.h"

namespace libstat {

// libdw's own look-ups need .debug_aranges, which clang leaves out, and walk a whole unit for each
// address. This indexes a unit once, when an address first falls in it.
class DebugInfo {
 public:
  using Symbol = AddressRanges<const char*>::Range;

  // The arguments must outlive it.
  DebugInfo(ElfFile& file, const Module& module, const SymbolOptions& options);

  // Innermost first, without module and address; empty if DWARF does not cover the address. `symbol` is
  // the ELF symbol there, or null.
  std::vector<Frame> frames(uint64_t address, const Symbol* symbol);

  // The first .dwo file that was needed and not found, or null.
  [[nodiscard]] const char* missing_split_file() const { return missing_split_file_; }

 private:
  struct Unit {
    Dwarf_Die lines;  // with split DWARF, the skeleton
    Dwarf_Die root;
    enum class Indexed { nothing, outer_functions, all_functions } indexed = Indexed::nothing;
    AddressRanges<Dwarf_Die> functions{};
    Dwarf_Addr split_base = 0;  // the base address, where libdw does not know it
    bool lacks_split = false;
  };

  void prepare(Unit& unit);
  void for_each_range(const Unit& unit, Dwarf_Die die, const auto& visit) const;
  void index_functions(Unit& unit, Dwarf_Die scope, bool everywhere, int depth = 0) const;
  std::optional<Dwarf_Die> function_at(Unit& unit, uint64_t address) const;
  std::vector<Dwarf_Die> calls_at(Unit& unit, uint64_t address);
  const std::vector<Dwarf_Die>& children(Dwarf_Die parent);
  void name_frame(Frame& frame, Dwarf_Die function, const char* symbol);
  std::string qualified_name(Dwarf_Die function);

  ElfFile& file_;
  ElfFile shared_file_;  // from dwz
  DwarfView shared_dwarf_;
  DwarfView dwarf_;
  SplitDwarf split_;
  const char* missing_split_file_ = nullptr;
  std::vector<Unit> units_;
  AddressRanges<size_t> unit_ranges_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace libstat
