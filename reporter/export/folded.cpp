#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "reporter/export/export.h"
#include "reporter/text/strings.h"

namespace libstat {

std::string export_folded(const std::vector<Profile>& profiles, Weight weight) {
  std::unordered_map<const Frame*, std::string> names;
  std::map<std::string, uint64_t> lines;
  for (const Profile& profile : profiles) {
    for (const ProfileSample& sample : profile.samples) {
      if (weight_of(sample, weight) == 0) continue;
      std::string line;
      for (const Frame* frame : sample.outermost_first()) {
        std::string& name = names[frame];
        if (name.empty()) {
          name = printable(frame_name(*frame));
          // The format has no escapes, and Rust's array types hold its separator.
          std::replace(name.begin(), name.end(), ';', ',');
        }
        line.append(line.empty() ? "" : ";").append(name);
      }
      lines[std::move(line)] += weight_of(sample, weight);
    }
  }
  std::string text;
  for (const auto& [stack, value] : lines) text += fmt::format("{} {}\n", stack, value);
  return text;
}

}  // namespace libstat
