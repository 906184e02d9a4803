#pragma once

#include <stdexcept>

namespace libstat {

// Bad usage or bad input. main prints it as one line and exits with 2, so it names the cause and the next
// step.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace libstat
