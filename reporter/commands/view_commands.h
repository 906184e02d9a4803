#pragma once

namespace libstat {

struct CommandLine;

// `schema`, every view, and `export`.
void add_view_commands(CommandLine& line);

}  // namespace libstat
