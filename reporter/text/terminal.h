// What the place that text goes to can show.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace libstat {

enum class Style { plain, bold, dim, red, green, yellow, magenta, cyan };

// The default is a file: any width, and no colour.
struct Terminal {
  std::optional<size_t> width;
  bool colour = false;

  // COLUMNS sets the width. Colour is for a terminal only, and never with NO_COLOR or TERM=dumb.
  static Terminal of(int fd);

  [[nodiscard]] std::string paint(Style style, std::string_view text) const;
};

}  // namespace libstat
