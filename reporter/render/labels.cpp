#include "reporter/render/labels.h"

#include <fmt/core.h>

#include <cstring>

namespace libstat {

std::string end_text(const End& end) {
  switch (end.kind) {
    case EndKind::exited:
      return end.status ? fmt::format("exited with {}", *end.status) : "exited";
    case EndKind::signalled: {
      const int number = end.signal.value_or(0);
      const char* name = sigabbrev_np(number);
      return name != nullptr ? fmt::format("killed by SIG{}", name)
                             : fmt::format("killed by signal {}", number);
    }
    case EndKind::replaced:
      return "replaced by exec";
    case EndKind::running:
      return "running";
    case EndKind::unknown:
      break;
  }
  return "end unknown";
}

}  // namespace libstat
