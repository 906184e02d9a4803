#pragma once

namespace libstat {

struct CommandLine;

// `statreport TRACE`, run, compare, check, bench and schema.
void add_report_commands(CommandLine& line);

}  // namespace libstat
