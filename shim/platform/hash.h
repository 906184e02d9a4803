#pragma once

#include <cstdint>

namespace libstat {

// Folds `value` into a hash well enough for 64 bits to stand in for the whole.
inline uint64_t hash_with(uint64_t hash, uint64_t value) {
  const auto product = static_cast<__uint128_t>(hash ^ value ^ 0x2d35'8dcc'aa6c'78a5) * 0x9e37'79b9'7f4a'7c15;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

}  // namespace libstat
