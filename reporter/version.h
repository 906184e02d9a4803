#pragma once

namespace libstat {

inline constexpr char kVersion[] = "0.1.0";

}  // namespace libstat
