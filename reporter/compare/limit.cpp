#include "reporter/compare/limit.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "reporter/error.h"
#include "reporter/text/quantity.h"
#include "reporter/text/strings.h"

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

// How closely a limit singles out a program, from least to most.
enum class Match { none, every_program, pattern, file_name, whole_name };

Match match_of(const Limit& limit, const Program& program) {
  if (limit.program.empty()) return Match::every_program;
  if (limit.program == program.name) return Match::whole_name;
  const auto fits = [&](const std::string& name) {
    return fnmatch(limit.program.c_str(), name.c_str(), 0) == 0;
  };
  Match match = fits(program.name) ? Match::pattern : Match::none;
  // The program's name in the suite may include its arguments.
  for (const Repeats& repeats : program.sides) {
    if (repeats.empty()) continue;
    const std::string file_name = program_name(repeats.front()->command);
    if (limit.program == file_name) return Match::file_name;
    if (fits(file_name)) match = Match::pattern;
  }
  return match;
}

}  // namespace

Limit::Limit(const std::string& argument) {
  // A program's name may hold any character, so the argument is split from its end.
  const size_t equals = argument.rfind('=');
  if (equals == std::string::npos)
    throw Error(fmt::format("--max {}: give KEY=LIMIT, such as heap.max_live_bytes=+5%", argument));
  const size_t colon = argument.rfind(':', equals);
  const size_t key = colon == std::string::npos ? 0 : colon + 1;
  if (key > 0) program = argument.substr(0, colon);
  if (key > 0 && program.empty())
    throw Error(fmt::format("--max {}: name a program before the colon", argument));
  figure = figure_with_key(argument.substr(key, equals - key));
  text = argument.substr(equals + 1);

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
    throw Error(fmt::format("--max {0}: write the limit as +5%, +{1} or {1}", argument, example));
  }
  amount = text.starts_with('-') ? -*size : *size;
}

Number Limit::allowed(Number base) const {
  if (kind == Kind::absolute) return amount;
  return base + (kind == Kind::share ? amount * std::abs(base) : amount);
}

bool Limit::matches(const Program& candidate) const {
  return match_of(*this, candidate) != Match::none;
}

std::vector<Limit> limits_of(const Program& program, const std::vector<Limit>& limits) {
  std::vector<Limit> applying;
  for (const Limit& limit : limits) {
    const Match match = match_of(limit, program);
    const auto replaces = [&](const Limit& other) {
      return other.figure == limit.figure && other.is_relative() == limit.is_relative() &&
             match_of(other, program) > match;
    };
    if (match != Match::none && std::none_of(limits.begin(), limits.end(), replaces))
      applying.push_back(limit);
  }
  return applying;
}

}  // namespace libstat
