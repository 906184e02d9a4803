// The summary and the tables.
#include <cmath>
#include <regex>

#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

const Arguments kTableCommands{"processes", "threads", "locks", "memory", "sizes", "timeline"};

std::string report_text(const Recording& recording, const Arguments& arguments,
                        const Environment& env = {{"COLUMNS", ""}}) {
  return output_of(Arguments{statreport_path()} + arguments + Arguments{recording.trace}, {.env = env});
}

// Every way in which the summary might write a number or a name that the JSON holds.
std::set<std::string> spellings_in(const Json& report) {
  std::set<std::string> spellings;
  for (const Json& leaf : report.flatten()) {
    if (leaf.is_string()) spellings.insert(leaf.get<std::string>());
    if (!leaf.is_number()) continue;
    const auto value = leaf.get<double>();
    spellings.insert({leaf.dump(), with_commas(value), bytes_text(value),
                      fmt::format("{:.1f}", value / (1 << 20)), seconds_text(value), seconds_text(value, 2),
                      duration_text(value), percent_text(value), percent_text(value, 0)});
  }
  for (const Json& site : at(report, "highlights.peak_sites"))
    spellings.insert(with_commas(std::max(1.0, std::ceil(100 * number(site, "share_error")))));
  return spellings;
}

}  // namespace

TEST_CASE("every number of the summary is in the JSON") {
  const Recording recording(
      {program("courses"), GENERATE("locking", "retaining", "overlapping", "starving")});
  const std::set<std::string> spellings = spellings_in(recording.json());
  std::string summary = report_text(recording, {});
  // Commands, names and messages hold digits too, and the JSON has them whole.
  for (const std::string& text : spellings) {
    const bool is_words = text.find_first_of(" /") != std::string::npos && std::isdigit(text.front()) == 0;
    const size_t start = is_words || text.size() > 30 ? summary.find(text) : std::string::npos;
    if (start != std::string::npos) summary.erase(start, text.size());
  }
  CAPTURE(summary);
  const std::regex number_pattern(R"([0-9]+(,[0-9]{3})*(\.[0-9]+)?(%|[num]?s\b| KiB| B\b)?)");
  size_t count = 0;
  for (std::sregex_iterator found(summary.begin(), summary.end(), number_pattern), end; found != end;
       ++found, count++) {
    CAPTURE(found->str());
    CHECK(spellings.contains(found->str()));
  }
  CHECK(count > 20);
}

TEST_CASE("locks names the contended lock and its waiter, and lists idle waits after it") {
  const Recording recording({program("courses"), "locking"});
  const Json locks = recording.json({"locks"})["locks"];
  CHECK(at(locks, "0.name") == "busy_lock");
  CHECK(at(locks, "0.stack.0.function") == "hold_busy_lock");
  CHECK(locks.size() == 1);
  CHECK(at(recording.json({"locks"}), "idle_waits.0.name") == "pool_work");
  const std::string text = report_text(recording, {"locks"});
  CHECK(text.find("busy_lock") < text.find("Idle waits"));
  CHECK(text.find("Idle waits") < text.find("pool_work"));
  CHECK(contains(report_text(recording, {}), "Most waited:  busy_lock"));

  double waited = 0;
  const Json threads = recording.json({"threads"})["threads"];
  for (const Json& thread : threads) waited += number(thread, "sync.mutex.wait_seconds");
  CHECK(threads.size() == 6);
  CHECK(waited == Approx(number(recording.json(), "run.sync.mutex.wait_seconds")));
}

TEST_CASE("memory points at the code that mapped it") {
  const Recording recording({program("courses"), "map_arena"});
  const Json memory = recording.json({"memory"});
  CHECK(at(memory, "mappings.0.stack.0.function") == "mapped");
  CHECK(number(memory, "mappings.0.resident_bytes") == Approx(40e6).epsilon(0.1));
  CHECK(memory["breakdown"] == at(recording.json(), "run.memory.breakdown"));
  CHECK(contains(report_text(recording, {"memory"}), "map_arena (courses.c:"));
}

TEST_CASE("sizes and the timeline agree with the totals") {
  const Recording recording({program("courses"), GENERATE("retaining", "overlapping", "exec_chain")});
  const Json heap = recording.json()["run"]["heap"];
  const Json sizes = recording.json({"sizes"})["sizes"];
  double bytes = 0;
  for (const Json& size_class : sizes) bytes += number(size_class, "allocated_bytes");
  CHECK(bytes == number(heap, "allocated_bytes"));
  const Json timeline = recording.json({"timeline"})["timeline"];
  double peak = 0;
  for (const Json& point : timeline) peak = std::max(peak, number(point, "max_live_bytes"));
  CHECK(peak == number(heap, "max_live_bytes"));
  CHECK(timeline.back()["allocation_count"] == heap["allocation_count"]);
  CHECK(timeline.back()["live_bytes"] == heap["end_live_bytes"]);
  CHECK(contains(report_text(recording, {"sizes"}), "████"));
  CHECK(contains(report_text(recording, {"timeline"}), "└────"));
}

TEST_CASE("--pid takes every image of a process, and --process takes one") {
  const Recording recording({"sh", "-c", "\"$0\" exec_chain; exit 0", program("courses")});
  const Json last = recording.json()["processes"].back();
  CHECK(number(recording.json({"--pid", last["pid"].dump()}), "run.heap.max_live_bytes") == 30e6);
  CHECK(number(recording.json({"--process", last["id"].dump()}), "run.heap.max_live_bytes") == 20e6);
  CHECK(recording.json({"sizes", "--process", last["id"].dump()})["sizes"].size() == 1);
  CHECK(contains(report_text(recording, {}), "Largest heap: 28.6 MiB courses"));
  CHECK(contains(report_text(recording, {"processes"}), "  → "));
  const Outcome missing = statreport({"threads", "--process", "99", recording.trace});
  CHECK(missing.status == 2);
  CHECK(contains(missing.err, "no process 99"));
}

TEST_CASE("a program that calls exec is one process, in the summary and on the page") {
  const Recording recording({program("courses"), "exec_chain"});
  for (const Arguments& command : {Arguments{}, Arguments{"export", "--format", "html"}})
    CHECK(!contains(report_text(recording, command), "2 processes"));
}

TEST_CASE("options before a command's name are the command's") {
  const Recording recording({program("courses"), "exec_chain"});
  CHECK(statreport_json({"--json", "--process", "2", "threads", recording.trace}) ==
        recording.json({"threads", "--process", "2"}));
  CHECK(contains(statreport({"sitez", recording.trace}).err, "no such command"));
  CHECK(statreport({"-s", "sites", recording.trace}).status == 2);
  const Options there{.directory = recording.scratch.path()};
  CHECK(statreport({"--report", "sizes", recording.trace}, there).status == 0);
  CHECK(contains(read_file(recording.scratch / "sizes"), "maximum residency"));
}

TEST_CASE("hostile names stay text") {
  const std::string name = "\x1b[2J\"a\nb\xff\xc2\x9b";
  const Recording recording({program("courses"), "named", name});
  for (const Arguments& command : {Arguments{}, Arguments{"processes"}, Arguments{"threads"}}) {
    CHECK(contains(report_text(recording, command), "\\x1b[2J\"a\\nb�\\xc2\\x9b"));
  }
  CHECK(at(recording.json(), "processes.0.threads.0.name") == "\x1b[2J\"a\nb�\xc2\x9b");
  CHECK(at(recording.json(), "processes.0.command.2") == "\x1b[2J\"a\nb�\xc2\x9b");
}

TEST_CASE("every report fits the terminal") {
  const Recording recording(
      {"sh", "-c", "\"$0\" locking; \"$0\" map_arena \"$1\"", program("courses"), std::string(300, 'x')});
  for (const std::string& command : kTableCommands + Arguments{"--"}) {
    for (const std::string& line : lines_of(report_text(recording, {command}, {{"COLUMNS", "80"}}))) {
      CAPTURE(command, line);
      CHECK(display_width(line) <= 80);
    }
  }
}

TEST_CASE("colour is for a terminal, and never with NO_COLOR") {
  const Recording recording({"true"});
  const auto on_terminal = [&](const char* no_color) {
    return output_of({"script", "-qec", R"("$REPORTER" threads "$TRACE")", "/dev/null"},
                     {.env = {{"REPORTER", statreport_path()},
                              {"TRACE", recording.trace},
                              {"SHELL", "/bin/sh"},
                              {"TERM", "xterm"},
                              {"NO_COLOR", no_color}}});
  };
  CHECK(contains(on_terminal(""), "\x1b["));
  CHECK(!contains(on_terminal("1"), "\x1b"));
  CHECK(!contains(report_text(recording, {"threads"}), "\x1b"));
}

TEST_CASE("a C++ name loses its least telling parts first") {
  const std::string name = "app::store::Cache<std::pair<int, long>>::insert(int, char const*) (cache.cpp:88)";
  CHECK(shorten_name(name, 100) == name);
  CHECK(shorten_name(name, 70) == "app::store::Cache<...>::insert(int, char const*) (cache.cpp:88)");
  CHECK(shorten_name(name, 55) == "app::store::Cache<...>::insert(...) (cache.cpp:88)");
  CHECK(shorten_name(name, 40) == "Cache<...>::insert(...) (cache.cpp:88)");
  CHECK(shorten("日本語の名前", 8) == "日本...");
}

TEST_CASE("bad usage and a failed write exit with 2, and help has examples") {
  const Recording recording({"true"});
  CHECK(statreport({"--no-such-option", recording.trace}).status == 2);
  CHECK(statreport({"threads", "--pid", "x", recording.trace}).status == 2);
  CHECK(run({"sh", "-c", "\"$0\" sizes \"$1\" > /dev/full", statreport_path(), recording.trace}).status == 2);
  for (const std::string& command : kTableCommands) {
    CHECK(statreport({command}).status == 2);
    CHECK(contains(output_of({statreport_path(), command, "--help"}), "Examples:\n  statreport " + command));
  }
}

}  // namespace libstat::test
