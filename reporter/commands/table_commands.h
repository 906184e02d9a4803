#pragma once

namespace libstat {

struct CommandLine;

// The commands that print one table each, and `export`.
void add_table_commands(CommandLine& line);

}  // namespace libstat
