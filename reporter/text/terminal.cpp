#include "reporter/text/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "reporter/environment.h"

namespace libstat {

Terminal Terminal::of(int fd) {
  Terminal terminal;
  terminal.colour =
      isatty(fd) != 0 && environment_value("NO_COLOR").empty() && environment_value("TERM") != "dumb";
  long columns = std::strtol(environment_value("COLUMNS").c_str(), nullptr, 10);
  if (winsize size{}; columns <= 0 && ioctl(fd, TIOCGWINSZ, &size) == 0) columns = size.ws_col;
  if (columns > 0) terminal.width = static_cast<size_t>(std::clamp(columns, 20L, 10'000L));
  return terminal;
}

std::string Terminal::paint(Style style, std::string_view text) const {
  constexpr int kCodes[] = {0, 1, 2, 31, 32, 33, 35, 36};
  if (!colour || style == Style::plain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(style)], text);
}

}  // namespace libstat
