// A server that starts a process for every request. programs/forking_server.c gives the true figures.
#include <algorithm>
#include <csignal>
#include <sstream>

#include "shim/format/folding.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

constexpr int kUnfoldedCount = format::kUnfoldedProcessCount, kFewFoldedCount = kUnfoldedCount + 400;

Arguments server(const std::string& how, int request_count) {
  return {program("forking_server"), how, std::to_string(request_count)};
}

double process_count(const Json& report) {
  double count = 0;
  for (const Json& process : report["processes"])
    count += process["replaces_id"].is_null() ? number(process, "process_count") : 0;
  return count;
}

void check_totals(const Json& report, double request_count) {
  CHECK(number(report, "run.heap.allocated_bytes") == 3000 * request_count);
  CHECK(number(report, "run.heap.free_count") == 2 * request_count);
  CHECK(number(report, "run.heap.freed_bytes") == 2000 * request_count);
  CHECK(number(report, "run.heap.end_live_bytes") == 0);
}

}  // namespace

TEST_CASE("ended children fold together, with exact totals") {
  const auto [how, per_request, images_per_request] = GENERATE(table<std::string, int, int>(
      {{"fork", 1, 1}, {"spawn", 1, 1}, {"fork_exec", 1, 2}, {"unwaited", 1, 1}, {"twice", 2, 2}}));
  const int count = kFewFoldedCount / images_per_request + (how == "unwaited" ? kUnfoldedCount : 0);
  const Json report = record(server(how, count));
  CAPTURE(how, report["run"]["notes"]);
  check_totals(report, count);
  CHECK(process_count(report) == 1 + per_request * count);
  CHECK(number(report, "run.tasks.count") == 1 + per_request * count);
  CHECK(report["run"]["notes"].size() == 1);
  CHECK(has_note(report["run"], "processes_folded"));
  CHECK(number(report["processes"].back(), "process_count") > 1);
  if (how == "fork") CHECK(report["processes"].size() < 1.2 * kUnfoldedCount);
}

TEST_CASE("heavy and failed children keep their own rows and sites") {
  const Recording recording(server("mixed", kFewFoldedCount));
  const Json report = recording.json();
  const auto rows_with = [&](const char* path, const Json& value) {
    return std::ranges::count_if(report["processes"], [&](const Json& row) {
      return !row["pid"].is_null() && at(row, path) == value;
    });
  };
  CHECK(rows_with("heap.allocated_bytes", 30'003'000) == 1);
  CHECK(rows_with("end.status", 3) == 1);
  CHECK(rows_with("end.signal", SIGKILL) == 1);
  CHECK(number(report, "run.heap.max_live_bytes") == Approx(30e6).epsilon(0.01));
  const Json sites = recording.json({"sites"});
  CHECK(at(sites, "sites.0.stack.0.function") == "heavy_request");
  CHECK(has_note(sites, "processes_folded"));
}

TEST_CASE("children that all fail, or that cannot be recorded, fold too") {
  const bool is_recorded = GENERATE(true, false);
  const int count = kUnfoldedCount + kFewFoldedCount;
  const Json report =
      record(is_recorded ? server("failing", count)
                         : server("spawn", count) + Arguments{program("forking_server_static")});
  const Json& folded = report["processes"].back();
  CHECK(process_count(report) == 1 + count);
  CHECK(number(folded, "process_count") > kUnfoldedCount / 4.0);
  CHECK(folded["failed_count"] == (is_recorded ? folded["process_count"] : Json(0)));
  CHECK(has_note(folded, "process_not_observed") != is_recorded);
}

TEST_CASE("children that are killed at any moment are counted once") {
  const Recording recording(server("killed", 3 * kUnfoldedCount));
  double least = 0;
  double most = 0;
  std::istringstream(recording.outcome.out) >> least >> most;
  const Json report = recording.json();
  CHECK(number(report, "run.heap.allocation_count") >= least);
  CHECK(number(report, "run.heap.allocation_count") <= most);
  CHECK_FALSE(has_note(report["run"], "trace_damaged"));
}

TEST_CASE("a trace that is being folded reads whole") {
  const Scratch scratch;
  const Background running(server("fork", 1'000'000), preloaded(scratch / "trace.bin"));
  wait_until("the trace exists", [&] { return statreport({scratch / "trace.bin"}).status == 0; });
  int folded_count = 0;
  wait_until("it has been read while folding", [&] {
    const Json report = statreport_json({"memory", "--json", scratch / "trace.bin"});
    CHECK_FALSE(has_note(report, "trace_damaged"));
    return (folded_count += has_note(report, "processes_folded") ? 1 : 0) == 3;
  });
}

TEST_CASE("ten times as many forks make a trace of under twice the size", "[heavy]") {
  const Recording few(server("fork", 10'000));
  const Recording many(server("fork", 100'000), {.timeout = std::chrono::seconds(600)});
  CHECK(std::filesystem::file_size(few.trace) < 20'000'000);
  CHECK(std::filesystem::file_size(many.trace) <= 2 * std::filesystem::file_size(few.trace));
  check_totals(many.json(), 100'000);
}

}  // namespace libstat::test
