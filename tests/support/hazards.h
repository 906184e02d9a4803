// Programs must behave under the shim as they do alone. tests/README.md describes the headers in hazards/.
#pragma once

#include <iterator>
#include <sstream>

#include "tests/support/test.h"

namespace libstat::test {

struct Hazard {
  std::string name;
  std::map<std::string, std::string> header;
};

inline std::vector<Hazard> read_hazards() {
  const std::filesystem::directory_iterator listing(source_path("tests/hazards"));
  std::vector<Hazard> hazards;
  for (const auto& path : std::set<std::filesystem::path>(begin(listing), end(listing))) {
    Hazard hazard{path.stem(), {}};
    for (const std::string& line : lines_of(read_file(path))) {
      const size_t colon = line.find(": ");
      if (!line.starts_with("// ")) break;
      if (colon != std::string::npos) hazard.header[line.substr(3, colon - 3)] = line.substr(colon + 2);
    }
    if (hazard.header.contains("kind")) hazards.push_back(hazard);
  }
  return hazards;
}

// Of one line of its header.
inline Arguments words_of(const Hazard& hazard, const std::string& key) {
  std::istringstream words(hazard.header.contains(key) ? hazard.header.at(key) : "");
  return {std::istream_iterator<std::string>(words), {}};
}

inline double bytes_of_pid(const Json& report, pid_t pid) {
  double bytes = 0;
  for (const Json& process : report["processes"]) {
    const Json& allocated = at(process, "heap.allocated_bytes");
    if (process["pid"] == pid && !allocated.is_null()) bytes += allocated.get<double>();
  }
  return bytes;
}

// In a long output, only these lines are worth showing.
inline std::string lines_only_in(const std::string& text, const std::string& other) {
  std::string lines;
  for (const std::string& line : lines_of(text)) lines += contains(other, line) ? "" : line + "\n";
  return lines;
}

inline void check_hazard_case(const Hazard& hazard, const std::string& path, const Arguments& arguments) {
  INFO(hazard.header.at("kind"));
  CAPTURE(arguments);
  Arguments command = Arguments{path} + arguments;
  if (hazard.header.contains("plugin")) command.push_back(command[0] + ".so");
  const Scratch directory;
  Options options{.directory = directory.path(), .timeout = std::chrono::seconds(30)};
  const Outcome alone = run(command, options);
  {
    INFO(alone.out);
    REQUIRE(alone.status == std::stoi(hazard.header.at("exit")));
  }

  for (const char* stacks : {"auto", "all"}) {
    CAPTURE(stacks);
    options.env["LIBSTAT_STACKS"] = stacks;
    const Recording recording(command, options);
    CHECK(recording.outcome.wait_status == alone.wait_status);
    INFO("alone:\n"
         << lines_only_in(alone.out, recording.outcome.out) << "recorded:\n"
         << lines_only_in(recording.outcome.out, alone.out));
    CHECK((recording.outcome.out == alone.out));
    CHECK(recording.outcome.err == alone.err);
    const Json report = recording.json();
    INFO(at(report, "run.notes"));
    if (!hazard.header.contains("or-note") || !has_note(report["run"], hazard.header.at("or-note")))
      CHECK(bytes_of_pid(report, recording.outcome.pid) >= std::stod(hazard.header.at("min-bytes")));
  }
}

// `path` is what it was built into.
inline void check_hazard(const Hazard& hazard, const std::string& path) {
  if (!hazard.header.contains("cases")) check_hazard_case(hazard, path, {});
  for (const std::string& word : words_of(hazard, "cases")) check_hazard_case(hazard, path, {word});
}

}  // namespace libstat::test
