#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace libstat::test {

// Initialise one with = or (): braces would wrap the value in an array.
using Json = nlohmann::json;

Outcome statreport(const Arguments& arguments, const Options& options = {});

// The parsed output of statreport. Throws unless it exits with 0.
Json statreport_json(const Arguments& arguments, const Options& options = {});

// Adds LD_PRELOAD and LIBSTAT_OUTPUT, each unless the options have it.
Options preloaded(const std::string& trace, Options options = {});

// A command that has been run to its end under the real preload, by default in a directory of its own.
struct Recording {
  explicit Recording(const Arguments& command, Options options = {});

  // `statreport --json`, or with {"sites", "--by", "end"} and the like, that table's JSON.
  Json json(const Arguments& arguments = {}) const;

  Scratch scratch;
  std::string trace;
  Outcome outcome;
};

// The `statreport --json` of a command. Throws unless the command exits with 0.
Json record(const Arguments& command, const Options& options = {});

// The value at a dotted path such as "run.heap.free_count" or "processes.0.pid". Throws if there is none.
const Json& at(const Json& root, std::string_view path);

// The same as a number. Throws if it is null.
double number(const Json& root, const std::string& path);

// `figures` is the run or one process.
bool has_note(const Json& figures, const std::string& code);

}  // namespace libstat::test
