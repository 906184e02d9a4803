#include "reporter/symbols/frame.h"

#include <fmt/core.h>

#include "reporter/text/strings.h"

namespace libstat {

std::string without_template_arguments(std::string_view function) {
  std::string result;
  int depth = 0;
  for (const char letter : function) {
    if (depth > 0) {
      depth += static_cast<int>(letter == '<') - static_cast<int>(letter == '>');
      if (depth == 0) result += '>';
      continue;
    }
    // Rust's "<Type as Trait>::method" and C++'s "operator<<" open no list of arguments.
    if (letter == '<' && !result.empty() && !result.ends_with("operator") && !result.ends_with("operator<")) {
      depth = 1;
    }
    result += letter;
  }
  return depth == 0 ? result : std::string(function);
}

std::string frame_name(const Frame& frame) {
  if (frame.function) return *frame.function;
  if (frame.module) return fmt::format("{}+{:#x}", base_name(*frame.module), frame.address);
  return fmt::format("{:#x}", frame.address);
}

std::string frame_place(const Frame& frame) {
  if (frame.file && frame.line) return fmt::format("{}:{}", base_name(*frame.file), *frame.line);
  if (frame.file) return std::string(base_name(*frame.file));
  return frame.function && frame.module ? std::string(base_name(*frame.module)) : "";
}

std::string frame_label(const Frame* frame) {
  if (frame == nullptr) return "(no stack)";
  const std::string place = frame_place(*frame);
  return place.empty() ? frame_name(*frame) : fmt::format("{} ({})", frame_name(*frame), place);
}

}  // namespace libstat
