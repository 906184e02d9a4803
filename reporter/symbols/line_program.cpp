#include "reporter/symbols/line_program.h"

#include <dwarf.h>

#include <cstring>

namespace libstat {
namespace {

constexpr uint64_t kFarAddress = uint64_t{1} << 62;

void move_if_discarded(SectionBytes operand, uint64_t first_code_address) {
  if (operand.size() != sizeof kFarAddress) return;
  const uint64_t address = SectionCursor(operand).number(operand.size());
  // Some linkers write -1 or -2 instead, from which the rows wrap round to 0.
  if (address < first_code_address || address > kFarAddress)
    std::memcpy(operand.data(), &kFarAddress, sizeof kFarAddress);
}

}  // namespace

// See section 6.2 of DWARF 5.
void move_discarded_lines_away(SectionBytes program, uint64_t first_code_address) {
  SectionCursor outer(program);
  const uint64_t length = outer.number(4);
  const size_t offset_bytes = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
  SectionCursor unit(outer.take(offset_bytes == 8 ? outer.number(8) : length));
  const uint64_t version = unit.number(2);
  if (version >= 5) unit.take(2);  // the sizes of an address and a segment selector
  SectionCursor header(unit.take(unit.number(offset_bytes)));
  header.take(version >= 4 ? 5 : 4);  // how special opcodes advance
  const uint64_t first_special_opcode = header.number(1);
  const SectionBytes operand_counts = header.take(first_special_opcode - 1);

  while (!unit.rest().empty()) {
    const uint64_t opcode = unit.number(1);
    if (opcode == 0) {
      SectionCursor extended(unit.take(unit.leb128()));
      if (extended.number(1) == DW_LNE_set_address) move_if_discarded(extended.rest(), first_code_address);
    } else if (opcode < first_special_opcode && opcode == DW_LNS_fixed_advance_pc) {
      unit.take(2);
    } else if (opcode <= operand_counts.size()) {
      for (int i = 0; i < operand_counts[opcode - 1]; i++) unit.leb128();
    }
  }
}

}  // namespace libstat
