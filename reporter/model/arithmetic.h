// Arithmetic on numbers that may not have been observed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "reporter/model/figures.h"
#include "shim/format/file.h"

namespace libstat {

using Observed = std::optional<Number>;

inline constexpr Number kNsPerSecond = 1e9L;

inline Observed if_known(uint64_t field) {
  return field == format::kUnknown ? Observed() : Observed(field);
}

inline std::optional<uint64_t> known_count(uint64_t field) {
  return field == format::kUnknown ? std::nullopt : std::optional(field);
}

inline Observed ns_to_seconds(const Observed& ns) {
  return ns ? Observed(*ns / kNsPerSecond) : std::nullopt;
}

// The sum of what was seen.
inline void add_to(Observed& sum, const Observed& term) {
  if (term) sum = sum.value_or(0) + *term;
}

inline void raise_to(Observed& highest, const Observed& value) {
  if (value && (!highest || *value > *highest)) highest = value;
}

// What `value` has above `base`, and never less than 0.
inline Observed excess(const Observed& value, const Observed& base) {
  return value ? Observed(std::max<Number>(*value - base.value_or(0), 0)) : std::nullopt;
}

inline Observed at_most(const Observed& value, const Observed& limit) {
  return value && limit ? std::min(value, limit) : value;
}

inline Observed quotient(const Observed& dividend, const Observed& divisor) {
  return dividend && divisor > 0 ? Observed(*dividend / *divisor) : std::nullopt;
}

// The nearest count. It saturates, since a damaged trace can make any sum.
inline uint64_t nearest_count(Number value) {
  return value > 0 ? static_cast<uint64_t>(std::min(value + 0.5L, 0x1p63L)) : 0;
}

inline std::optional<uint64_t> as_count(const Observed& value) {
  return value ? std::optional(nearest_count(*value)) : std::nullopt;
}

}  // namespace libstat
