#include "reporter/text/table.h"

#include <algorithm>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr size_t kColumnGap = 2;
// Text is cut to the first of these before a column is dropped, and to the second after.
constexpr size_t kReadableWidth = 24;
constexpr size_t kNarrowestWidth = 8;

bool can_be_cut(const Column& column) {
  return column.content == Content::text || column.content == Content::name;
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.emplace_back(column.title, Style::bold);
  add_row(std::move(titles));
}

void Table::add_row(std::vector<Cell> cells) {
  cells.resize(columns_.size(), "");
  for (Cell& cell : cells) cell.text = printable(cell.text);
  rows_.push_back(std::move(cells));
}

std::vector<size_t> Table::fit(const Terminal& terminal) const {
  std::vector<size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < widths.size(); i++) widths[i] = std::max(widths[i], display_width(row[i].text));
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
    size_t* victim = nullptr;
    int highest = 0;
    for (size_t i = 0; i < widths.size(); i++) {
      if (widths[i] == 0 || columns_[i].drop_order <= highest) continue;
      highest = columns_[i].drop_order;
      victim = &widths[i];
    }
    if (victim == nullptr) break;
    *victim = 0;
  }
  size_t limit = *terminal.width;
  while (limit > kNarrowestWidth && !fits_when_cut_to(limit)) limit--;
  for (size_t i = 0; i < widths.size(); i++) {
    if (can_be_cut(columns_[i])) widths[i] = std::min(widths[i], limit);
  }
  return widths;
}

std::string Table::render(const Terminal& terminal) const {
  const std::vector<size_t> widths = fit(terminal);
  std::string lines;
  for (const auto& row : rows_) {
    size_t owed_spaces = 0;  // written only when text follows, so that no line ends in spaces
    for (size_t i = 0; i < widths.size(); i++) {
      if (widths[i] == 0) continue;
      const Content content = columns_[i].content;
      const std::string text = (content == Content::name ? shorten_name : shorten)(row[i].text, widths[i]);
      const size_t padding = widths[i] - display_width(text);
      if (content == Content::number) owed_spaces += padding;
      if (!text.empty())
        lines.append(std::exchange(owed_spaces, 0), ' ').append(terminal.paint(row[i].style, text));
      owed_spaces += kColumnGap + (content == Content::number ? 0 : padding);
    }
    lines += '\n';
  }
  return lines;
}

}  // namespace libstat
