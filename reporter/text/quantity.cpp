#include "reporter/text/quantity.h"

#include <strings.h>

#include <cmath>
#include <cstdlib>
#include <string>

namespace libstat {
namespace {

struct Suffix {
  Unit unit;
  const char* text;
  Number scale;
};

// clang-format off
constexpr Suffix kSuffixes[] = {
    {Unit::bytes, "B", 1},
    {Unit::bytes, "kB", 1e3L}, {Unit::bytes, "MB", 1e6L}, {Unit::bytes, "GB", 1e9L}, {Unit::bytes, "TB", 1e12L},
    {Unit::bytes, "KiB", 0x1p10L}, {Unit::bytes, "MiB", 0x1p20L}, {Unit::bytes, "GiB", 0x1p30L}, {Unit::bytes, "TiB", 0x1p40L},
    {Unit::bytes, "K", 0x1p10L}, {Unit::bytes, "M", 0x1p20L}, {Unit::bytes, "G", 0x1p30L}, {Unit::bytes, "T", 0x1p40L},
    {Unit::seconds, "ns", 1e-9L}, {Unit::seconds, "us", 1e-6L}, {Unit::seconds, "ms", 1e-3L},
    {Unit::seconds, "s", 1}, {Unit::seconds, "m", 60}, {Unit::seconds, "min", 60},
    {Unit::seconds, "h", kSecondsPerHour}, {Unit::seconds, "d", 24 * kSecondsPerHour},
    {Unit::count, "k", 1e3L}, {Unit::count, "M", 1e6L}, {Unit::count, "G", 1e9L},
    {Unit::ratio, "%", 0.01L},
};
// clang-format on

}  // namespace

std::optional<Number> parse_quantity(std::string_view text, Unit unit) {
  if (unit == Unit::bytes_per_second) {
    if (text.ends_with("/s")) text.remove_suffix(2);
    unit = Unit::bytes;
  }
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  const std::string terminated(text);
  char* rest = nullptr;
  const Number value = std::strtold(terminated.c_str(), &rest);
  if (!std::isfinite(static_cast<double>(value))) return std::nullopt;
  if (*rest == ' ') rest++;
  if (*rest == '\0') return value;
  for (const Suffix& suffix : kSuffixes) {
    if (suffix.unit == unit && strcasecmp(rest, suffix.text) == 0) return value * suffix.scale;
  }
  return std::nullopt;
}

}  // namespace libstat
