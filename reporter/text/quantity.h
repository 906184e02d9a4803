#pragma once

#include <optional>
#include <string_view>

#include "reporter/units.h"

namespace libstat {

// A number that is not negative, with any suffix that suits the unit: 200MiB, 1.5s, 10k, 80%.
std::optional<Number> parse_quantity(std::string_view text, Unit unit);

}  // namespace libstat
