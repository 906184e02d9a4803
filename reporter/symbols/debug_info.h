// Source lines and inlined calls, from one module's DWARF.
#pragma once

#include <elfutils/libdw.h>

#include <unordered_map>

#include "reporter/symbols/frame.h"
#include "reporter/symbols/ranges.h"

namespace libstat {

// libdw's own look-ups need .debug_aranges, which clang leaves out, and walk a whole unit for each
// address. This indexes a unit once, when an address first falls in it.
class DebugInfo {
 public:
  explicit DebugInfo(Dwarf* dwarf);

  // Innermost first, without module and address; empty if DWARF does not cover the address. `symbol` is
  // the ELF symbol there, or null.
  std::vector<Frame> frames(uint64_t address, const char* symbol);

 private:
  struct Unit {
    Dwarf_Die lines;  // with split DWARF, the skeleton
    Dwarf_Die root;
    enum class Indexed { nothing, outer_functions, all_functions } indexed = Indexed::nothing;
    AddressRanges<Dwarf_Die> functions;
  };

  static std::optional<Dwarf_Die> function_at(Unit& unit, uint64_t address);
  const std::vector<Dwarf_Die>& children(Dwarf_Die parent);
  void name_frame(Frame& frame, Dwarf_Die function, const char* symbol);
  std::string qualified_name(Dwarf_Die function);

  std::vector<Unit> units_;
  AddressRanges<size_t> unit_ranges_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace libstat
