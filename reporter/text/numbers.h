// Numbers for people. None depends on the locale, and one that was not observed is "-".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "reporter/units.h"

namespace libstat {

std::string with_commas(std::optional<Number> value);                       // 1,204,311
std::string fixed_text(Number value, int decimals = 0);                     // 1204311.50
std::string bytes_text(std::optional<Number> bytes);                        // 512 B, 104.6 MiB
std::string seconds_text(std::optional<Number> seconds, int decimals = 3);  // 0.210s
std::string duration_text(std::optional<Number> seconds);                   // 87ns, 145us, 2.1ms, 1.50s
std::string percent_text(std::optional<Number> ratio, int decimals = 1);    // 0.874 is 87.4%
std::string figure_text(Unit unit, std::optional<Number> value);            // whichever of these suits
std::string id_text(std::optional<int> id);                                 // 4121
std::string counted(Number count, std::string_view one, std::string_view many = {});  // 1 call, 2,000 calls

}  // namespace libstat
