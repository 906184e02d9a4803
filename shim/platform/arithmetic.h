#pragma once

#include <algorithm>
#include <cstdint>

#include "shim/format/file.h"

namespace libstat {

// `value` times a fraction, which counts as 1 if its denominator is 0.
inline uint64_t scaled(uint64_t value, uint64_t numerator, uint64_t denominator) {
  return denominator == 0 ? value
                          : static_cast<uint64_t>(static_cast<__uint128_t>(value) * numerator / denominator);
}

inline uint64_t at_least_zero(int64_t value) {
  return static_cast<uint64_t>(std::max<int64_t>(value, 0));
}

// What `part` leaves of `whole`, or 0.
inline uint64_t left_of(uint64_t whole, uint64_t part) {
  return whole - std::min(whole, part);
}

inline uint64_t known_or_zero(uint64_t value) {
  return value == format::kUnknown ? 0 : value;
}

inline uint64_t distance(uint64_t one, uint64_t other) {
  return std::max(one, other) - std::min(one, other);
}

}  // namespace libstat
