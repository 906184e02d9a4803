// `statreport compare` and `check`.
#include <regex>

#include "tests/support/sites.h"

namespace libstat::test {
namespace {

const std::string kBaseLog = source_path("tests/samples/nofib-base.log");
const std::string kNewLog = source_path("tests/samples/nofib-new.log");

std::string compared(const Arguments& arguments) {
  return output_of(Arguments{statreport_path(), "compare"} + arguments);
}

// The cells of each row of each table, by "TITLE/ROW".
std::map<std::string, Arguments> table_cells(const std::string& text) {
  const std::regex gap("  +");
  std::map<std::string, Arguments> rows;
  std::string title;
  for (std::string line : lines_of(text)) {
    if (line.empty() || line.starts_with("--")) continue;
    line.erase(0, line.find_first_not_of(' '));
    const Arguments cells{std::sregex_token_iterator(line.begin(), line.end(), gap, -1), {}};
    if (cells.size() == 1) title = contains(line, " against ") ? "NoFib Results" : line;
    if (cells.size() > 1 && cells[0] != "Program") {
      rows[title + "/" + (cells[0] == "Average" ? "Geometric Mean" : cells[0])].assign(cells.begin() + 1,
                                                                                       cells.end());
    }
  }
  return rows;
}

std::string log_of(const std::string& name, const std::vector<int>& allocated_bytes) {
  std::string log = fmt::format("==nofib== {0}: time to run {0} follows...\n", name);
  for (const int bytes : allocated_bytes) {
    log += fmt::format(
        "<<ghc: {} bytes, 1 GCs, 1/1 avg/max bytes residency (1 samples), 1M in use, 0.0 INIT (0.0 elapsed), "
        "1.0 MUT (1.0 elapsed), 0.0 GC (0.0 elapsed) :ghc>>\n",
        bytes);
  }
  return log;
}

std::string as_windows_saves(const std::string& text) {
  return "\xef\xbb\xbf\r\n" + std::regex_replace(text, std::regex("\n"), "\r\n\r\n");
}

Recording holding(int bytes) {
  return Recording({program("launched"), "hold", std::to_string(bytes)}, with_stacks("all"));
}

int gate(const Arguments& sides, const std::string& limit) {
  return statreport(Arguments{"check"} + sides + Arguments{"--max", limit}).status;
}

}  // namespace

TEST_CASE("the sample logs give nofib-analyse's cells, apart from its faults") {
  auto theirs = table_cells(read_file(source_path("tests/samples/nofib-analysis.txt")));
  // It clamps beta's -99% at -95%, and shows quick's growth from 0 as 0.0%.
  theirs["Allocations/-1 s.d."][1] = "-97.4%";
  theirs["Allocations/+1 s.d."][1] = "+185.0%";
  theirs["Allocations/Geometric Mean"][1] = theirs["NoFib Results/Geometric Mean"][1] = "-72.9%";
  theirs["NoFib Results/Min"][1] = "-99.0%";
  theirs["Total Memory in use/quick"][1] = theirs["NoFib Results/quick"][4] = "0 -> 7340032";
  theirs["Total Memory in use/-1 s.d."][1] = "+0.0%";
  theirs["Total Memory in use/+1 s.d."][1] = "+20.0%";
  theirs["Total Memory in use/Geometric Mean"][1] = theirs["NoFib Results/Geometric Mean"][4] = "+9.5%";
  theirs["NoFib Results/Max"][4] = "from 0";
  // Its tables of cachegrind's counts are empty.
  std::erase_if(theirs, [](const auto& row) {
    return row.first.starts_with("Instr") || row.first.starts_with("Memory ") ||
           row.first.starts_with("Cache");
  });
  REQUIRE(theirs.size() == 17 * 6 + 6);

  auto ours = table_cells(compared({kBaseLog, kNewLog}));
  for (const auto& [row, cells] : theirs) {
    CAPTURE(row);
    CHECK(ours[row] == cells);
  }
  CHECK(ours["Peak Residency/alpha"] == Arguments{"900", "0.0%"});
}

TEST_CASE("logs and JSON as people save them read like clean ones") {
  const Scratch scratch;
  const Recording recording = holding(1'000'000);
  const std::string log = read_file(kBaseLog);
  const std::string json = statreport({"--json", recording.trace}).out;
  const std::string chatty = "{ chatter\n" + std::regex_replace(log, std::regex("<<ghc|==nofib"),
                                                                "\xff 1 bytes, done\nno newline$&");
  const std::string compiled =
      "==nofib== alpha: time to compile Main follows...\n" + lines_of(log_of("x", {5}))[1] + "\n" + log;
  for (const auto& [clean, saved] : {std::pair(log, as_windows_saves(log)),
                                     {log, chatty},
                                     {log, std::regex_replace(log, std::regex("\n"), "\r")},
                                     {log, compiled},
                                     {log, std::regex_replace(log, std::regex(" "), "\xc2\xa0")},
                                     {json, as_windows_saves(json)}}) {
    write_file(scratch / "side", clean);
    const std::string expected = compared({scratch / "side", kNewLog});
    write_file(scratch / "side", saved);
    CHECK(compared({scratch / "side", kNewLog}) == expected);
  }
}

TEST_CASE("a trace, its JSON and its nofib log compare as equal") {
  const Recording recording = holding(1'000'000);
  for (const std::string flag : {"--json", "--nofib"}) {
    statreport({flag, "--report", recording.scratch / "saved", recording.trace});
    auto cells = table_cells(compared({recording.trace, recording.scratch / "saved"}));
    CHECK(cells["launched/Peak Residency"] == Arguments{"1000000", "1000000", "0.0%", "heap.max_live_bytes"});
    for (const char* row : {"Slop", "GC Elapsed Time", "GC(1) Count", "Lock Wait", "Spins", "Yields"})
      CHECK(cells.contains(fmt::format("launched/{}", row)));
  }
}

TEST_CASE("with repeats, only a change beyond noise is marked, and a failed run gives no change") {
  const Scratch scratch;
  write_file(scratch / "a", log_of("noisy", {80, 100, 120}) + log_of("steady", {99, 100, 101}) +
                                log_of("gone", {5}) + log_of("crashed", {100}));
  write_file(scratch / "b", log_of("noisy", {90, 110, 130}) + log_of("steady", {109, 110, 111}) +
                                log_of("gone", {0}) + log_of("crashed", {1}) +
                                "**** expected exit status 0 not seen ; got 139\n");
  auto cells = table_cells(compared({scratch / "a", scratch / "b"}));
  CHECK(cells["Allocations/noisy"] == Arguments{"100", "+10.0%"});
  CHECK(cells["Allocations/steady"] == Arguments{"100", "+10.0%*"});
  CHECK(cells["Allocations/gone"] == Arguments{"5", "-100.0%"});
  CHECK(cells["Allocations/crashed"] == Arguments{"100", "1 (partial)"});
  CHECK(cells["Allocations/Geometric Mean"] == Arguments{"-----", "+10.0%"});
}

TEST_CASE("a directory is a suite, whose runs are matched by program and arguments") {
  const Scratch scratch;
  for (const std::string side : {"base", "new"}) {
    std::filesystem::create_directory(scratch / side);
    for (const char* bytes : {"500000", "500000", "900000"})
      statreport({"run", "-o", scratch / side + "/%p", program("launched"), "hold", bytes});
  }
  statreport({"run", "-o", scratch / "base/only", "true"});
  write_file(scratch / "new/README", "Today's runs\n");
  const Json result = statreport_json({"compare", "--json", scratch / "base", scratch / "new"});
  const Json& programs = at(result, "tables.0.programs");
  REQUIRE(programs.size() == 3);
  CHECK(at(programs, "0.name") == "launched hold 500000");
  CHECK(at(programs, "0.sides.1.run_count") == 2);
  CHECK(at(programs, "1.sides.1.value") == 900000);
  CHECK(at(programs, "2.sides.1.value").is_null());
  CHECK(contains(result["notes"].dump(), "README"));
  CHECK(gate({scratch / "base", scratch / "new"}, "heap.max_live_bytes=+5%") == 2);
}

TEST_CASE("compare and check name the site that grew, and no other") {
  const Recording base = holding(1'000'000);
  const Recording grown = holding(1'130'000);
  const Outcome checked = statreport({"check", base.trace, grown.trace, "--max", "heap.max_live_bytes=+5%"});
  CHECK(contains(checked.out, "(+13.0%): over the limit of +5% by 80,000 bytes"));
  for (const std::string& text : {compared({base.trace, grown.trace}), checked.out}) {
    CHECK(contains(text, "hold_growing"));
    CHECK_FALSE(contains(text, "hold_steady"));
  }
}

TEST_CASE("a name stays text in Markdown, CSV and JSON") {
  const Scratch scratch;
  const std::string name = "=a|<b>,\"\x1b\xff";
  write_file(scratch / "log", log_of(name, {100}) + log_of("plain", {100}));
  const Arguments sides{scratch / "log", scratch / "log"};
  CHECK(contains(compared(sides + Arguments{"--format", "markdown"}),
                 "| =a\\|&lt;b>,\"\\\\x1b\xef\xbf\xbd | 100 | 0.0% |\n"));
  CHECK(contains(compared(sides + Arguments{"--format", "csv"}),
                 ",\"'=a|<b>,\"\"\\x1b\xef\xbf\xbd\",mean,log,1,100,0.000000,"));
  CHECK(at(Json::parse(compared(sides + Arguments{"--format", "json"})), "tables.0.programs.0.name") ==
        "=a|<b>,\"\x1b\xef\xbf\xbd");
}

TEST_CASE("a side that holds no results gets one line and status 2") {
  const Scratch scratch;
  const std::string content =
      GENERATE("", "hello\n", "{\"schema\": 1, \"run\": {", "{\"schema\": 99, \"run\": {}}",
               "{\"sites\": []}", R"({"run": {"heap": {"allocated_bytes": "many"}}, "processes": [{}]})");
  write_file(scratch / "side", content);
  const Outcome outcome = statreport({"compare", scratch / "side", kBaseLog});
  CHECK(outcome.status == 2);
  CHECK(lines_of(outcome.err).size() == 1);
  CHECK(contains(outcome.err, scratch / "side"));
}

TEST_CASE("a planted 6% fails a 5% limit and 4% passes, a hundred times out of a hundred") {
  const Recording base = holding(1'000'000);
  for (int i = 0; i < 100; i++) {
    REQUIRE(gate({base.trace, holding(1'060'000).trace}, "heap.max_live_bytes=+5%") == 1);
    REQUIRE(gate({base.trace, holding(1'040'000).trace}, "heap.max_live_bytes=+5%") == 0);
  }
}

TEST_CASE("a limit is a share, a difference or an amount, and a figure at its limit passes") {
  const Recording base = holding(1'000'000);
  const Recording grown = holding(1'050'000);
  const std::string saved = base.scratch / "base.json";
  statreport({"--json", "--report", saved, base.trace});
  for (const auto& [limit, status] : std::map<std::string, int>{{"+5%", 0},
                                                                {"+4.99%", 1},
                                                                {"-1%", 1},
                                                                {"+50kB", 0},
                                                                {"+49999", 1},
                                                                {"1.05MB", 0},
                                                                {"1MiB", 1},
                                                                {"", 2},
                                                                {"nan", 2},
                                                                {"5s", 2},
                                                                {"+-5%", 2}}) {
    CAPTURE(limit);
    CHECK(gate({saved, grown.trace}, "heap.max_live_bytes=" + limit) == status);
  }
  CHECK(gate({grown.trace}, "heap.max_live_bytes=2MiB") == 0);
  CHECK(gate({grown.trace}, "heap.max_live_bytes=+5%") == 2);
  CHECK(statreport({"check", grown.trace, "--max", "heap.free_count=2", "time.total.wall_seconds=1ns"})
            .status == 1);
  CHECK(gate({kBaseLog, kNewLog}, "memory.max_rss_bytes=+1000%") == 1);
}

TEST_CASE("a program's own limit replaces a wider one of its kind") {
  const Scratch scratch;
  const std::string log = scratch / "log";
  write_file(log, log_of("small", {100}) + log_of("big-a", {5000}) + log_of("big-b:n=1", {9000}));
  const auto status = [&](const Arguments& limits) {
    Arguments words{"check", log, log};
    for (const std::string& limit : limits)
      words =
          words + Arguments{"--max", std::regex_replace(limit, std::regex("KEY"), "heap.allocated_bytes")};
    return statreport(words).status;
  };
  CHECK(status({"KEY=100"}) == 1);
  CHECK(status({"small:KEY=100"}) == 0);
  CHECK(status({"small:KEY=99"}) == 1);
  CHECK(status({"KEY=100", "big-*:KEY=9000"}) == 0);
  CHECK(status({"big-*:KEY=9000", "KEY=99"}) == 1);
  CHECK(status({"KEY=100", "big-b:n=1:KEY=9000", "big-*:KEY=5000"}) == 0);
  CHECK(status({"KEY=100", "big-b:n=1:KEY=8999", "big-*:KEY=9000"}) == 1);
  CHECK(status({"KEY=100", "big-*:KEY=+5%"}) == 1);
  CHECK(status({"KEY=1GiB", "smal:KEY=1GiB"}) == 2);
  CHECK(status({":KEY=1GiB"}) == 2);
}

TEST_CASE("check fails on a report of a suite that it cannot read, and names the file and the cause") {
  const Scratch suite;
  const std::string json = statreport({"--json", holding(1'000'000).trace}).out;
  std::string utf16 = "\xff\xfe";
  for (const char byte : json) utf16 += {byte, '\0'};
  const std::string log = log_of("logged", {100});
  write_file(suite / "good.report", as_windows_saves(json));
  write_file(suite / "README", "Today's runs\n");
  write_file(suite / "good.stderr", "");
  const Arguments check{"check", suite.path(), "--allow-partial", "--max", "heap.max_live_bytes=1GiB"};
  REQUIRE(statreport(check).status == 0);

  for (const auto& [name, content, cause] : std::vector<std::array<std::string, 3>>{
           {"bad.json", "", "empty"},
           {"bad.report", as_windows_saves("\n"), "empty"},
           {"bad.bin", std::string(4096, '\0'), "damaged trace"},
           {"bad.txt", utf16, "UTF-16"},
           {"bad.json", utf16.substr(2), "UTF-8"},
           {"bad.txt", "ls: no such file\n" + json, "text comes before"},
           {"bad.json", json + "done\n", "invalid at byte"},
           {"bad.json", json.substr(0, json.size() / 2), "invalid at byte"},
           {"bad.json", "sh: statreport: not found\n", "not a trace"},
           {"bad.txt", log + log.substr(0, log.size() - 20), "line 4"},
           {"bad.txt", log + log_of("crashed", {}), "crashed has no line"}}) {
    write_file(suite / name, content);
    const Outcome outcome = statreport(check);
    CAPTURE(name, cause, outcome.err);
    CHECK(outcome.status == 2);
    CHECK(contains(outcome.err, suite / name));
    CHECK(contains(outcome.err, cause));
    std::filesystem::remove(suite / name);
  }
  std::filesystem::create_symlink("gone.json", suite / "link.json");
  CHECK(contains(statreport(check).err, "link.json: No such file"));
}

TEST_CASE("check never passes because it could not see") {
  const Scratch scratch;
  const Recording base = holding(1'000'000);
  const Outcome misspelt = statreport({"check", base.trace, "--max", "heap.max_live_byte=1GiB"});
  CHECK(misspelt.status == 2);
  CHECK(contains(misspelt.err, "did you mean heap.max_live_bytes"));

  statreport({"run", "-o", scratch / "static", program("launched_static")});
  statreport({"run", "-o", scratch / "partly", "sh", "-c", "\"$0\"; exit 0", program("launched_static")});
  const Background running({program("launched"), "count-signals"}, preloaded(scratch / "running"));
  running.wait_for_output("ready");
  for (const std::string name : {"static", "partly", "running"}) {
    CAPTURE(name);
    statreport({"--json", "--report", scratch / "saved", scratch / name});
    for (const std::string& unseen : {scratch / name, scratch / "saved"}) {
      CHECK(gate({base.trace, unseen}, "heap.max_live_bytes=+5%") == 2);
      CHECK(gate({unseen, base.trace}, "heap.max_live_bytes=+1GiB") == 2);
      CHECK(gate({unseen, "--allow-partial"}, "heap.max_live_bytes=1GiB") == 0);
    }
  }
  CHECK(gate({scratch / "static"}, "time.total.cpu_seconds=60s") == 0);
}

}  // namespace libstat::test
