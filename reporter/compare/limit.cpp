#include "reporter/compare/limit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "reporter/error.h"
#include "reporter/text/quantity.h"

namespace libstat {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char byte : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); i++) {
      const size_t replaced = diagonal + (byte == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

Figure figure_with_key(const std::string& key) {
  if (const std::optional<Figure> figure = find_figure(key)) return *figure;
  const auto distance = [&key](const FigureInfo& figure) {
    return figure.key.ends_with("." + key) ? 0 : edit_distance(key, figure.key);
  };
  const auto* nearest =
      std::min_element(std::begin(kFigures), std::end(kFigures),
                       [&](const FigureInfo& a, const FigureInfo& b) { return distance(a) < distance(b); });
  throw Error(fmt::format(
      "--max: no figure is called '{}'; did you mean {}? Keys are the paths under \"run\" in --json", key,
      nearest->key));
}

}  // namespace

Limit::Limit(const std::string& key_and_limit) {
  const size_t equals = key_and_limit.find('=');
  if (equals == std::string::npos)
    throw Error(fmt::format("--max {}: give KEY=LIMIT, such as heap.max_live_bytes=+5%", key_and_limit));
  figure = figure_with_key(key_and_limit.substr(0, equals));
  text = key_and_limit.substr(equals + 1);

  const Unit unit = info(figure).unit;
  const bool is_signed = text.starts_with('+') || text.starts_with('-');
  if (is_signed) kind = Kind::difference;
  if (text.ends_with('%') && (is_signed || unit != Unit::ratio)) kind = Kind::share;
  const auto size = parse_quantity(text.substr(is_signed ? 1 : 0), kind == Kind::share ? Unit::ratio : unit);
  if (!size) {
    const char* example = unit == Unit::seconds ? "1.5s"
                          : unit == Unit::count ? "1000"
                          : unit == Unit::ratio ? "0.8"
                                                : "200MiB";
    throw Error(fmt::format("--max {0}: write the limit as +5%, +{1} or {1}", key_and_limit, example));
  }
  amount = text.starts_with('-') ? -*size : *size;
}

Number Limit::allowed(Number base) const {
  if (kind == Kind::absolute) return amount;
  return base + (kind == Kind::share ? amount * std::abs(base) : amount);
}

}  // namespace libstat
