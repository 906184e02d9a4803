#pragma once

#include "tests/support/test.h"

namespace libstat::test {

// Runs a command in `scratch` under cachegrind, which is itself kept from the preload.
inline double instructions_of(const Arguments& command, const std::string& preload,
                              const Scratch& scratch = Scratch()) {
  output_of(Arguments{"valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts",
                      "--trace-children=yes", "env", "LD_PRELOAD=" + preload} +
                command,
            {.directory = scratch.path()});
  const std::string counts = read_file(scratch / "counts");
  return std::stod(counts.substr(counts.rfind(' ')));
}

}  // namespace libstat::test
