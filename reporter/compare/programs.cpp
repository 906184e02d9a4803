#include "reporter/compare/programs.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

using ProgramsByName = std::map<std::string, std::vector<Repeats>>;

void add_repeat(ProgramsByName& programs, const std::string& name, size_t side, size_t side_count,
                const Measurement* run) {
  programs.try_emplace(name, side_count).first->second[side].push_back(run);
}

// `lua a.lua` and `lua b.lua` are two benchmarks if the sides agree on them. Arguments that differ from side
// to side, such as a seed or a temporary file, tell nothing.
bool arguments_tell_apart(const std::string& name, const std::vector<Repeats>& sides,
                          std::vector<std::string>& remarks) {
  std::vector<std::set<std::string>> commands;
  for (const Repeats& repeats : sides) {
    if (!repeats.empty()) commands.emplace_back();
    for (const Measurement* run : repeats) commands.back().insert(short_command_text(run->command));
  }
  const auto& most = *std::max_element(commands.begin(), commands.end(),
                                       [](const auto& a, const auto& b) { return a.size() < b.size(); });
  if (most.size() == 1) return false;
  const bool agree = std::all_of(commands.begin(), commands.end(), [&most](const auto& some) {
    return std::includes(most.begin(), most.end(), some.begin(), some.end());
  });
  if (!agree)
    remarks.push_back(
        name +
        ": its runs count as repeats, though their arguments differ, as the sides do not have the same ones");
  return agree;
}

ProgramsByName group_by_name(const std::vector<Side>& sides) {
  const bool has_log = std::any_of(sides.begin(), sides.end(),
                                   [](const Side& side) { return side.runs[0].origin == Origin::log; });
  ProgramsByName programs;
  for (size_t side = 0; side < sides.size(); side++) {
    for (const Measurement& run : sides[side].runs) {
      const std::string name = program_name(run.command);
      add_repeat(programs, has_log && run.origin != Origin::log ? nofib_name(name) : name, side, sides.size(),
                 &run);
    }
  }
  return programs;
}

// Where each side has one program, those are the ones to compare, whatever they are called.
void join_lone_programs(ProgramsByName& programs, size_t side_count) {
  std::vector<Repeats> joined(side_count);
  std::string joined_name;
  std::set<std::string> named;
  for (size_t side = 0; side < side_count; side++) {
    for (const auto& [name, sides] : programs) {
      if (sides[side].empty()) continue;
      if (!joined[side].empty()) return;
      joined[side] = sides[side];
      if (named.insert(name).second) joined_name += (joined_name.empty() ? "" : " / ") + name;
    }
  }
  programs = {{joined_name, joined}};
}

std::optional<std::string> failure_of(const Measurement& run) {
  if (run.end.signal)
    return fmt::format("{}: the program was killed by signal {}", run.path, *run.end.signal);
  if (run.end.status.value_or(0) == 0) return std::nullopt;
  return fmt::format("{}: the program exited with status {}", run.path, run.end.status.value_or(0));
}

}  // namespace

Suites::Suites(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const Side& side = sides.emplace_back(read_side(path));
    remarks.insert(remarks.end(), side.remarks.begin(), side.remarks.end());
    for (const Measurement& run : side.runs) {
      if (const auto failure = failure_of(run)) remarks.push_back(*failure);
    }
  }
  ProgramsByName matched;
  for (const auto& [name, repeats] : group_by_name(sides)) {
    const bool split = arguments_tell_apart(name, repeats, remarks);
    for (size_t side = 0; side < sides.size(); side++) {
      for (const Measurement* run : repeats[side])
        add_repeat(matched, split ? short_command_text(run->command) : name, side, sides.size(), run);
    }
  }
  join_lone_programs(matched, sides.size());
  for (auto& [name, repeats] : matched) programs.push_back({name, std::move(repeats)});
}

}  // namespace libstat
