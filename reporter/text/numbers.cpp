#include "reporter/text/numbers.h"

#include <fmt/core.h>

#include <cmath>

namespace libstat {
namespace {

constexpr char kNotObserved[] = "-";

}  // namespace

std::string with_commas(std::optional<Number> value) {
  if (!value) return kNotObserved;
  const Number whole = std::round(std::abs(*value));
  std::string text =
      whole < 0x1p64L ? std::to_string(static_cast<unsigned long long>(whole)) : fmt::format("{:.0f}", whole);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return *value < 0 && whole > 0 ? '-' + text : text;
}

std::string fixed_text(Number value, int decimals) {
  // fmt 9 ignores the precision of a small long double.
  return fmt::format("{:.{}f}", static_cast<double>(value), decimals);
}

std::string bytes_text(std::optional<Number> bytes) {
  if (!bytes) return kNotObserved;
  auto scaled = static_cast<double>(*bytes);
  if (std::abs(scaled) < 1023.5) return fmt::format("{} B", std::lround(scaled));
  const char* prefix = "KMGTPE";
  for (scaled /= 1024; std::abs(scaled) >= 1023.95 && prefix[1] != '\0'; prefix++) scaled /= 1024;
  return fmt::format("{:.1f} {}iB", scaled, *prefix);
}

std::string seconds_text(std::optional<Number> seconds, int decimals) {
  return seconds ? fixed_text(*seconds, decimals) + 's' : kNotObserved;
}

std::string duration_text(std::optional<Number> seconds) {
  if (!seconds) return kNotObserved;
  const auto value = static_cast<double>(*seconds);
  const double size = std::abs(value);
  if (size == 0) return "0s";
  if (size < 999.5e-9) return fmt::format("{:.0f}ns", value * 1e9);
  if (size < 999.5e-6) return fmt::format("{:.{}f}us", value * 1e6, size < 9.95e-6 ? 1 : 0);
  if (size < 999.5e-3) return fmt::format("{:.{}f}ms", value * 1e3, size < 99.95e-3 ? 1 : 0);
  return seconds_text(seconds, 2);
}

std::string percent_text(std::optional<Number> ratio, int decimals) {
  return ratio ? fixed_text(*ratio * 100, decimals) + '%' : kNotObserved;
}

std::string figure_text(Unit unit, std::optional<Number> value) {
  if (!value) return kNotObserved;
  switch (unit) {
    case Unit::bytes:
      return bytes_text(value);
    case Unit::seconds:
      return duration_text(value);
    case Unit::ratio:
      return percent_text(value);
    case Unit::bytes_per_second:
      return bytes_text(value) + "/s";
    case Unit::count:
      break;
  }
  return with_commas(value);
}

std::string id_text(std::optional<int> id) {
  return id ? std::to_string(*id) : kNotObserved;
}

std::string counted(Number count, std::string_view one, std::string_view many) {
  if (count == 1) return fmt::format("1 {}", one);
  if (many.empty()) return fmt::format("{} {}s", with_commas(count), one);
  return fmt::format("{} {}", with_commas(count), many);
}

}  // namespace libstat
