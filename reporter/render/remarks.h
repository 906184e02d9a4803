// The lines of prose that end a report.
#pragma once

#include "reporter/symbols/symbolizer.h"
#include "reporter/text/terminal.h"

namespace libstat {

// "LABEL: message", wrapped if the terminal has a width.
std::string remark_text(std::string_view label, std::string_view message, const Terminal& terminal,
                        std::string_view indent = {});

// A "Note:" for each.
std::string notes_text(const std::vector<Note>& notes, const Terminal& terminal,
                       std::string_view indent = {});

// What ends a table: an empty line and the notes, if there are any.
std::string notes_footer(const std::vector<Note>& notes, const Terminal& terminal);

// The notes, and those on the modules that have been looked up.
std::vector<Note> notes_with_symbols(std::vector<Note> notes, const Symbolizer& symbolizer);

// A line that says how many rows --limit left out, if any.
std::string left_out_text(size_t count, size_t limit);

}  // namespace libstat
