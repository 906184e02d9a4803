#pragma once

namespace libstat {

// Holds any 64-bit count exactly.
using Number = long double;

inline constexpr Number kSecondsPerHour = 3600;

enum class Unit { bytes, seconds, count, ratio, bytes_per_second };

}  // namespace libstat
