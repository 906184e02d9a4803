#include "reporter/text/table.h"

#include <algorithm>
#include <cctype>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr size_t kColumnGap = 2;
// Columns are dropped before any text is cut shorter than this.
constexpr size_t kReadableWidth = 24;
// With no column left to drop, text is cut as far as this.
constexpr size_t kNarrowestWidth = 8;

bool can_be_cut(const Column& column) {
  return column.content == Content::text || column.content == Content::name;
}

}  // namespace

Table::Table(std::vector<Column> columns, Titles titles) : columns_(std::move(columns)) {
  for (const Column& column : columns_) {
    Cell& title = titles_.cells.emplace_back(printable(column.title), Style::bold);
    if (titles == Titles::as_given) continue;
    for (char& byte : title.text) byte = static_cast<char>(std::toupper(static_cast<unsigned char>(byte)));
  }
}

void Table::add_row(std::vector<Cell> cells) {
  cells.resize(columns_.size(), "");
  for (Cell& cell : cells) cell.text = printable(cell.text);
  rows_.push_back({std::move(cells)});
}

void Table::add_detail(const std::string& text) {
  Row& row = rows_.emplace_back(Row{std::vector<Cell>(columns_.size(), ""), true});
  row.cells.back() = {"  " + printable(text), Style::dim};
}

std::vector<size_t> Table::fit(const Terminal& terminal) const {
  std::vector<size_t> widths(columns_.size());
  for (size_t i = 0; i < widths.size(); i++) {
    if (columns_[i].shown != Shown::always && columns_[i].shown != Shown::in_terminal) continue;
    widths[i] = display_width(titles_.cells[i].text);
    for (const Row& row : rows_) widths[i] = std::max(widths[i], display_width(row.cells[i].text));
  }
  if (!terminal.width) return widths;

  const auto fits_when_cut_to = [&](size_t limit) {
    size_t total = 0;
    for (size_t i = 0; i < widths.size(); i++) {
      if (widths[i] > 0)
        total += kColumnGap + (can_be_cut(columns_[i]) ? std::min(widths[i], limit) : widths[i]);
    }
    return total <= *terminal.width + kColumnGap;
  };
  while (!fits_when_cut_to(kReadableWidth)) {
    size_t* dropped = nullptr;
    int highest = 0;
    for (size_t i = 0; i < widths.size(); i++) {
      if (widths[i] == 0 || columns_[i].drop_order <= highest) continue;
      highest = columns_[i].drop_order;
      dropped = &widths[i];
    }
    if (dropped == nullptr) break;
    *dropped = 0;
  }
  size_t limit = *terminal.width;
  while (limit > kNarrowestWidth && !fits_when_cut_to(limit)) limit--;
  for (size_t i = 0; i < widths.size(); i++) {
    if (can_be_cut(columns_[i])) widths[i] = std::min(widths[i], limit);
  }
  return widths;
}

std::string Table::render_row(const Row& row, const std::vector<size_t>& widths,
                              const Terminal& terminal) const {
  std::string line;
  size_t pending_spaces = 0;  // written only when text follows, so that no line ends in spaces
  for (size_t i = 0; i < widths.size(); i++) {
    if (widths[i] == 0) continue;
    const Cell& cell = row.cells[i];
    const Content content = columns_[i].content;
    const std::string text = (content == Content::name ? shorten_name : shorten)(cell.text, widths[i]);
    const size_t padding = widths[i] - display_width(text);
    if (content == Content::number) pending_spaces += padding;
    if (!text.empty())
      line.append(std::exchange(pending_spaces, 0), ' ').append(terminal.paint(cell.style, text));
    pending_spaces += kColumnGap + (content == Content::number ? 0 : padding);
  }
  return line + '\n';
}

std::string Table::render(const Terminal& terminal) const {
  const std::vector<size_t> widths = fit(terminal);
  std::string lines = render_row(titles_, widths, terminal);
  for (const Row& row : rows_) lines += render_row(row, widths, terminal);
  return lines;
}

}  // namespace libstat
