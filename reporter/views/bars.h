// The cells that are drawn as bars.
#pragma once

#include "reporter/model/arithmetic.h"
#include "reporter/model/run.h"
#include "reporter/text/table.h"

namespace libstat {

// The width of each of `count` pictures, on a line where text takes `text_width` columns.
size_t picture_width(const Terminal& terminal, size_t text_width, size_t count = 1);

// `width` is that of a full bar in a terminal.
Cell bar_cell(const Observed& value, const Observed& full, size_t width = 0, Style style = Style::cyan);

// A stretch of the run's time, for the page.
Cell lifetime_cell(const Run& run, double from_seconds, double to_seconds);

}  // namespace libstat
