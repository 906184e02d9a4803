#include "reporter/commands/check.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "reporter/compare/limit.h"
#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/render/comparison.h"
#include "reporter/render/remarks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// Looking up symbols for more would only slow a suite in which everything grew.
constexpr size_t kMostFailuresWithSites = 10;
// A figure exactly at its limit passes, though neither 5% nor 0.3s is exact in binary.
constexpr Number kRoundingTolerance = 1e-15L;

std::string exact_text(Unit unit, Number value) {
  if (unit == Unit::bytes) return with_commas(value) + " bytes";
  return unit == Unit::seconds ? seconds_text(value, 6) : figure_text(unit, value);
}

class Gate {
 public:
  Gate(const CheckOptions& options, const Suites& suites)
      : options_(options), suites_(suites), remarks_(suites.remarks) {}

  // A report that was not read, or a limit that no program has, would otherwise pass unnoticed.
  void check_inputs(const std::vector<Limit>& limits) {
    for (const Side& side : suites_.sides) {
      for (const std::string& problem : side.unreadable) add_error("cannot read " + problem);
    }
    for (const Limit& limit : limits) {
      const auto matches = [&](const Program& program) { return limit.matches(program); };
      if (std::any_of(suites_.programs.begin(), suites_.programs.end(), matches)) continue;
      add_error(
          fmt::format("--max: no program matches '{}'; statreport compare lists their names", limit.program));
    }
  }

  void check_program(const Program& program, const std::vector<Limit>& limits) {
    if (limits.empty()) add_line("skip", Style::yellow, program.name + " has no limit");
    for (const Limit& limit : limits) check(program, limit);
  }

  int finish() {
    for (const std::string& remark : distinct_remarks(remarks_))
      report_ += remark_text("Note", remark, terminal_);
    write_stdout(report_);
    if (!first_error_.empty()) throw Error(first_error_);
    return failure_count_ > 0 ? 1 : 0;
  }

 private:
  void check(const Program& program, const Limit& limit) {
    const std::string subject =
        (suites_.programs.size() > 1 ? program.name + ": " : "") + std::string(info(limit.figure).key);
    const bool is_relative = limit.is_relative();
    const Reading now(program.sides.back(), limit.figure);
    const Reading base(program.sides.front(), limit.figure);
    std::optional<std::string> doubt = doubt_about(now, suites_.sides.back());
    if (!doubt && is_relative) doubt = doubt_about(base, suites_.sides.front());
    if (doubt && !options_.allow_partial) {
      if (first_error_.empty())
        first_error_ =
            fmt::format("cannot check {}: {} (--allow-partial checks what there is)", subject, *doubt);
      return add_line("UNSEEN", Style::yellow, subject);
    }
    if (doubt) remarks_.push_back(*doubt);
    // An absolute limit is for every repeat; a relative one compares their means.
    const std::optional<Number> value = is_relative ? now.mean : now.highest;
    if (!value || (is_relative && !base.mean))
      return add_line("skip", Style::yellow, subject + " was not observed");

    const Unit unit = info(limit.figure).unit;
    std::string text = fmt::format("{} is {}", subject, exact_text(unit, *value));
    if (suites_.sides.size() > 1 && base.mean) {
      text += fmt::format(", was {}", exact_text(unit, *base.mean));
      if (*base.mean > 0) text += fmt::format(" ({})", change_text(*value / *base.mean));
    }
    const Number allowed = limit.allowed(base.mean.value_or(0));
    if (*value - allowed <= kRoundingTolerance * std::abs(allowed))
      return add_line("ok", Style::green, fmt::format("{}: within {}", text, limit.text));
    add_line(
        "FAIL", Style::red,
        fmt::format("{}: over the limit of {} by {}", text, limit.text, exact_text(unit, *value - allowed)));
    if (++failure_count_ <= kMostFailuresWithSites && suites_.sides.size() > 1)
      add_grown_sites(program, limit.figure);
  }

  static std::optional<std::string> doubt_about(const Reading& reading, const Side& side) {
    if (reading.run_count == 0) return side.path + " has no run of this program";
    if (reading.why_partial || reading.mean) return reading.why_partial;
    return side.path + ": it was not observed";
  }

  void add_line(std::string_view word, Style style, const std::string& text) {
    report_ += fmt::format("{} {}\n", terminal_.paint(style, fmt::format("{:6}", word)), printable(text));
  }

  void add_error(const std::string& message) {
    add_line("ERROR", Style::red, message);
    if (first_error_.empty()) first_error_ = message;
  }

  void add_grown_sites(const Program& program, Figure figure) {
    const auto grown = changed_sites(program, 1, figure, options_.symbols, true, remarks_);
    if (!grown) return;
    report_ +=
        grown->sites.empty()
            ? "No one site grew by more than its sampling error; record with --stacks all to be exact.\n"
            : fmt::format("\n{}\n", render_changed_sites(*grown, terminal_));
  }

  const CheckOptions& options_;
  const Suites& suites_;
  const Terminal terminal_ = Terminal::of(STDOUT_FILENO);
  std::vector<std::string> remarks_;
  std::string report_;
  std::string first_error_;
  size_t failure_count_ = 0;
};

}  // namespace

int check_limits(CheckOptions options) {
  // One --max may be followed by several limits, and those by the files.
  std::erase_if(options.paths, [&options](const std::string& word) {
    const bool is_limit = word.find('=') < word.find('/') && !std::filesystem::exists(word);
    if (is_limit) options.limits.push_back(word);
    return is_limit;
  });
  if (options.paths.empty() || options.paths.size() > 2)
    throw Error("check takes BASE and NEW, or NEW alone; see --help");
  const std::vector<Limit> limits(options.limits.begin(), options.limits.end());
  for (const Limit& limit : limits) {
    if (limit.is_relative() && options.paths.size() < 2) {
      throw Error(fmt::format("the limit {} is relative, so it needs a BASE before NEW", limit.text));
    }
  }
  const Suites suites(options.paths);
  Gate gate(options, suites);
  gate.check_inputs(limits);
  for (const Program& program : suites.programs) gate.check_program(program, limits_of(program, limits));
  return gate.finish();
}

}  // namespace libstat
