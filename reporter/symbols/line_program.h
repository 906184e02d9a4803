// A linker that discards a function, as --gc-sections does, leaves its lines at address 0. Those of a long
// one reach live code, and libdw, which sorts a unit's rows into one table, then mixes the two.
#pragma once

#include "reporter/symbols/elf_file.h"

namespace libstat {

// Edits the line program that starts at `program`, so that discarded code lies far above any real address.
void move_discarded_lines_away(SectionBytes program, uint64_t first_code_address);

}  // namespace libstat
