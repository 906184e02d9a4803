// What each of GHC's statistics is for a native program.
#pragma once

#include <span>
#include <string_view>

#include "reporter/model/run.h"

namespace libstat {

// Reads the figures that a field is made of.
class GhcSource {
 public:
  explicit GhcSource(const Run& run) : run_(run) {}

  // Throws Error if the figure was not observed.
  Number operator()(Figure figure) const;

  // For what is null because there was none of it: a phase that was never reached, or a rate over no time.
  [[nodiscard]] Number or_none(Figure figure) const { return run_.figures[figure].value_or(0); }

  [[nodiscard]] Number pause(Figure figure, Figure calls) const {
    return (*this)(calls) > 0 ? (*this)(figure) : 0;
  }

 private:
  const Run& run_;
};

struct GhcField {
  std::string_view key;
  int decimals;
  Number (*value)(const GhcSource&);
};

// In the order and spelling of GHC's machine-readable form. The text formats are filled in from these too.
std::span<const GhcField> ghc_fields();

Number ghc_value(const Run& run, std::string_view key);

}  // namespace libstat
