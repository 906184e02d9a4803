// One table, for a terminal and for the HTML page. Cells may hold any bytes: the table makes them printable.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reporter/text/terminal.h"

namespace libstat {

enum class Content {
  number,  // right-aligned, never cut
  label,   // left-aligned, never cut
  text,    // left-aligned, cut at its end
  name,    // left-aligned, shortened as a C++ name
  bar,     // a label in a terminal; the page draws the cell's extent
};

enum class Shown { always, in_terminal, on_page, never };

constexpr Shown shown_if(bool condition) {
  return condition ? Shown::always : Shown::never;
}

struct Column {
  std::string title;
  Content content = Content::number;
  // If the table is too wide even with its text cut, columns are dropped, highest first. 0 is never dropped.
  int drop_order = 0;
  Shown shown = Shown::always;
};

// The ends of a bar, each from 0 to 1.
using Extent = std::pair<double, double>;

struct Cell {
  // Implicit, so that a row can be a list of strings.
  Cell(std::string cell_text, Style cell_style = Style::plain, std::optional<Extent> cell_extent = {})
      : text(std::move(cell_text)), style(cell_style), extent(std::move(cell_extent)) {}
  Cell(const char* cell_text) : text(cell_text) {}

  std::string text;
  Style style = Style::plain;
  std::optional<Extent> extent;
};

// How a terminal shows the titles.
enum class Titles { as_given, upper_case };

class Table {
 public:
  struct Row {
    std::vector<Cell> cells;
    bool is_detail = false;
  };

  explicit Table(std::vector<Column> columns, Titles titles = Titles::as_given);

  // Takes a cell for each column, shown or not. A short row ends in empty cells.
  void add_row(std::vector<Cell> cells);
  // An indented line in the last column, such as a caller. The page leaves these out.
  void add_detail(const std::string& text);

  [[nodiscard]] bool empty() const { return rows_.empty(); }
  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] std::string render(const Terminal& terminal) const;

 private:
  // The width of each column, or 0 if it is left out.
  [[nodiscard]] std::vector<size_t> fit(const Terminal& terminal) const;
  [[nodiscard]] std::string render_row(const Row& row, const std::vector<size_t>& widths,
                                       const Terminal& terminal) const;

  std::vector<Column> columns_;
  Row titles_;
  std::vector<Row> rows_;
};

}  // namespace libstat
