#pragma once

namespace libstat {

inline constexpr char kVersion[] = "0.1.0";
inline constexpr int kJsonSchema = 1;

}  // namespace libstat
