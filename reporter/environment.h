#pragma once

#include <cstdlib>
#include <string>

namespace libstat {

// Empty if the variable is not set.
inline std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace libstat
