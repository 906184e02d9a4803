#pragma once

namespace libstat {

struct CommandLine;

// `sites` and `export`.
void add_site_commands(CommandLine& line);

}  // namespace libstat
