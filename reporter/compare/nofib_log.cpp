#include "reporter/compare/nofib_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

namespace libstat {
namespace {

// The fields of a "<<ghc:" line. Each # is a number, which goes to the next figure.
struct LogField {
  std::string_view pattern;
  std::vector<Figure> figures;
  Number scale = 1;
};

const std::vector<LogField>& log_fields() {
  using enum Figure;
  static const std::vector<LogField> kFields = {
      {"# bytes GC work", {copied_bytes}},
      {"# bytes,", {allocated_bytes}},
      {"GCs (# + #)", {small_call_count, large_call_count}},
      {"#/# avg/max bytes residency (#", {average_live_bytes, max_live_bytes, residency_sample_count}},
      {"#M in use", {max_rss_bytes}, 1 << 20},
      {"# INIT (# elapsed)", {init_cpu_seconds, init_wall_seconds}},
      {"# MUT (# elapsed)", {mutator_cpu_seconds, mutator_wall_seconds}},
      {"# GC (# elapsed)", {allocator_cpu_seconds, allocator_wall_seconds}},
      {"# GC(0) (# elapsed)", {small_cpu_seconds, small_wall_seconds}},
      {"# GC(1) (# elapsed)", {large_cpu_seconds, large_wall_seconds}},
      {"# balance", {work_balance}, 0.01L},
  };
  return kFields;
}

// The numbers of a text that starts as `pattern` does, where a space stands for any run of blanks.
std::optional<std::vector<Number>> scan_numbers(std::string_view text, std::string_view pattern) {
  std::vector<Number> numbers;
  for (const char wanted : pattern) {
    size_t length = text.starts_with(wanted) ? 1 : 0;
    if (wanted == ' ') length = std::min(text.find_first_not_of(" \t"), text.size());
    if (wanted == '#') {
      const std::string_view digits = text.substr(0, text.find_first_not_of("-.0123456789"));
      double value = 0;
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
      length = error == std::errc() ? static_cast<size_t>(end - digits.begin()) : 0;
      // GHC's clocks can give a small negative time.
      numbers.push_back(std::max(0.0, value));
    }
    if (length == 0 && wanted != ' ') return std::nullopt;
    text.remove_prefix(length);
  }
  return numbers;
}

std::optional<Figures> parse_statistics(std::string_view line) {
  using enum Figure;
  Figures figures;
  for (size_t space = 0; (space = line.find_first_of(" \t", space)) != std::string_view::npos;) {
    const std::string_view rest = line.substr(++space);
    for (const LogField& field : log_fields()) {
      const auto numbers = scan_numbers(rest, field.pattern);
      for (size_t i = 0; numbers && i < numbers->size(); i++)
        figures[field.figures[i]] = (*numbers)[i] * field.scale;
    }
  }
  if (!figures[allocated_bytes] || !figures[mutator_cpu_seconds] || !figures[allocator_cpu_seconds])
    return std::nullopt;
  const auto sum = [&figures](Figure init, Figure mutator, Figure allocator) {
    return figures[init].value_or(0) + figures[mutator].value_or(0) + figures[allocator].value_or(0);
  };
  figures[total_cpu_seconds] = sum(init_cpu_seconds, mutator_cpu_seconds, allocator_cpu_seconds);
  figures[total_wall_seconds] = sum(init_wall_seconds, mutator_wall_seconds, allocator_wall_seconds);
  return figures;
}

// A log that was copied from a web page has no-break spaces.
std::string with_plain_spaces(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  std::string plain;
  for (size_t at = 0; (at = line.find(kNoBreakSpace)) != std::string_view::npos;) {
    plain.append(line.substr(0, at)).push_back(' ');
    line.remove_prefix(at + kNoBreakSpace.size());
  }
  return plain.append(line);
}

// What nofib's driver writes about a run that went wrong.
constexpr std::string_view kLogFailures[] = {"expected exit status", "not matched by reality",
                                             "+ Heap exhausted", "+ Stack space overflow"};

// What the last "==nofib== PROGRAM: WHAT SUBJECT follows..." said. A log may well have none.
struct LogSection {
  std::string program = "program";
  bool is_run = true;
  bool is_binary_size = false;
};

std::optional<LogSection> parse_banner(std::string_view line) {
  const size_t mark = line.rfind("==nofib==");
  if (mark == std::string_view::npos) return std::nullopt;
  std::istringstream words{std::string(line.substr(mark))};
  std::string word;
  std::string program;
  if (!(words >> word >> program) || !program.ends_with(':')) return std::nullopt;
  program.pop_back();
  std::string what;
  while (words >> word) what += word + " ";
  return LogSection{program, what.starts_with("time to run ") || what.starts_with("time to compile & run "),
                    what.starts_with("size of " + program + " ")};
}

}  // namespace

bool parse_nofib_log(std::string_view text, const std::string& path, Side& side) {
  const size_t first_run = side.runs.size();
  std::map<std::string, Number> binary_bytes;
  std::map<std::string, std::string> failures;
  std::set<std::string> awaited;  // programs whose run was announced, and has no statistics yet
  LogSection section;
  for (size_t next_number = 1; !text.empty();) {
    const size_t number = next_number;
    const std::string_view raw_line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(raw_line.size());
    const std::string spaced_line = with_plain_spaces(raw_line);
    const std::string_view line = spaced_line;
    if (!text.starts_with("\r\n")) next_number++;
    text.remove_prefix(std::min<size_t>(1, text.size()));
    if (const std::optional<LogSection> banner = parse_banner(line)) {
      section = *banner;
      if (section.is_run) awaited.insert(section.program);
    }
    if (const auto sizes = section.is_binary_size ? scan_numbers(line, " # # #") : std::nullopt) {
      binary_bytes.emplace(section.program, (*sizes)[0] + (*sizes)[1]);
    }
    if (!section.is_run) continue;
    for (const std::string_view failure : kLogFailures) {
      if (line.find(failure) != std::string_view::npos)
        failures.emplace(section.program, fmt::format("its run failed at line {}", number));
    }
    const size_t start = line.rfind("<<ghc");
    if (start == std::string_view::npos) continue;
    awaited.erase(section.program);
    const size_t end = line.find(":ghc", start);
    if (const auto figures = end != std::string_view::npos ? parse_statistics(line.substr(start, end - start))
                                                           : std::nullopt) {
      side.runs.push_back({Origin::log, path, {section.program}, *figures, {}, {}, {EndKind::exited, 0, {}}});
    } else {
      side.unreadable.push_back(fmt::format("{}: line {} is not a whole line of statistics", path, number));
    }
  }
  for (const std::string& program : awaited)
    side.unreadable.push_back(fmt::format("{}: the run of {} has no line of statistics", path, program));
  for (size_t i = first_run; i < side.runs.size(); i++) {
    Measurement& run = side.runs[i];
    if (binary_bytes.contains(run.command[0])) run.binary_bytes = binary_bytes[run.command[0]];
    if (failures.contains(run.command[0]))
      run.notes.push_back({"run_failed", failures[run.command[0]], {""}});
  }
  return side.runs.size() > first_run;
}

}  // namespace libstat
