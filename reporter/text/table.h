// Rows and columns that fit a terminal. Cells may hold any bytes: the table makes them printable.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "reporter/text/terminal.h"

namespace libstat {

enum class Content {
  number,  // to the right, never cut
  label,   // to the left, never cut
  text,    // to the left, cut at its end
  name,    // to the left, shortened as a C++ name
};

struct Column {
  std::string title;
  Content content = Content::number;
  // When even cut text leaves the table too wide, columns go, highest first. 0 always stays.
  int drop_order = 0;
};

struct Cell {
  // Implicit, so that a row can be a list of strings.
  Cell(std::string cell_text, Style cell_style = Style::plain)
      : text(std::move(cell_text)), style(cell_style) {}
  Cell(const char* cell_text) : text(cell_text) {}

  std::string text;
  Style style = Style::plain;
};

class Table {
 public:
  explicit Table(std::vector<Column> columns);

  // A short row ends in empty cells.
  void add_row(std::vector<Cell> cells);
  [[nodiscard]] bool empty() const { return rows_.size() == 1; }
  [[nodiscard]] std::string render(const Terminal& terminal) const;

 private:
  // 0 for a column that is left out.
  [[nodiscard]] std::vector<size_t> fit(const Terminal& terminal) const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;  // the titles first
};

}  // namespace libstat
