// A trace that is missing, foreign, cut short or damaged.
#include <sys/stat.h>

#include "shim/format/process.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

template <class Value>
std::string overwritten(std::string bytes, size_t offset, Value value) {
  return bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

Arguments three_programs() {
  return {"sh", "-c", "\"$0\" named one; \"$0\" named two; exit 0", program("courses")};
}

// Where the last image of a tree begins.
size_t last_process_offset(const std::string& bytes) {
  const format::RecordHeader header{format::RecordKind::process, sizeof(format::ProcessRecord)};
  return bytes.rfind(std::string(reinterpret_cast<const char*>(&header), sizeof header));
}

}  // namespace

TEST_CASE("what is no readable trace gets one clear line and status 2") {
  const Recording recording({"true"});
  const Scratch& scratch = recording.scratch;
  const std::string whole = read_file(recording.trace);
  write_file(scratch / "empty", "");
  write_file(scratch / "foreign", "#!/bin/sh\n");
  write_file(scratch / "newer", overwritten(whole, offsetof(format::FileHeader, version), uint32_t{99}));
  write_file(scratch / "stub", whole.substr(0, 100));
  write_file(scratch / "header", whole.substr(0, format::kBlockBytes));
  REQUIRE(mkfifo((scratch / "pipe").c_str(), 0600) == 0);
  const std::map<std::string, std::string> causes{{scratch / "missing", "No such file"},
                                                  {scratch / "empty", "is empty"},
                                                  {scratch / "foreign", "not a libstat trace"},
                                                  {scratch / "newer", "format 99 is newer"},
                                                  {scratch / "stub", "truncated"},
                                                  {scratch / "header", "cut short"},
                                                  {scratch / "pipe", "is empty"},
                                                  {scratch.path(), "directory"},
                                                  {"/dev/zero", "device"}};
  for (const auto& [path, cause] : causes) {
    const Outcome outcome = statreport({"processes", path});
    CAPTURE(path, outcome.err);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(lines_of(outcome.err).size() == 1);
    CHECK(contains(outcome.err, path));
    CHECK(contains(outcome.err, cause));
  }
}

TEST_CASE("a program that died before it was recorded is not taken for damage") {
  const Recording recording({"true"});
  std::string bytes = read_file(recording.trace);
  std::fill(bytes.begin() + format::kBlockBytes, bytes.end(), '\0');
  write_file(recording.trace, bytes);
  const Outcome outcome = statreport({recording.trace});
  CHECK(outcome.status == 2);
  CHECK(contains(outcome.err, "died as it started"));
}

TEST_CASE("a trace reads the same through a pipe") {
  const Recording recording(three_programs());
  const std::string piped =
      output_of({"sh", "-c", "cat \"$1\" | \"$0\" --json /dev/stdin", statreport_path(), recording.trace});
  CHECK(Json::parse(piped) == recording.json());
}

TEST_CASE("a truncated trace gives the processes before the cut, and a note") {
  const Recording recording(three_programs());
  const Json whole = recording.json();
  CHECK(whole["run"]["notes"].empty());
  const std::string bytes = read_file(recording.trace);
  write_file(recording.trace, bytes.substr(0, last_process_offset(bytes) + 100));
  const Json cut = recording.json();
  CHECK(has_note(cut["run"], "trace_truncated"));
  CHECK(at(cut, "processes.1.heap") == at(whole, "processes.1.heap"));
  CHECK(cut["processes"].back()["heap"]["allocated_bytes"].is_null());
}

TEST_CASE("a damaged record is left out, with a note") {
  const Recording recording(three_programs());
  const Json whole = recording.json();
  const std::string bytes = read_file(recording.trace);
  const size_t offset =
      GENERATE(offsetof(format::ProcessRecord, header), offsetof(format::ProcessRecord, at_load),
               offsetof(format::ProcessRecord, heap));
  write_file(recording.trace,
             overwritten(bytes, last_process_offset(bytes) + offset, uint64_t{0x7777'7777'7777'7777}));
  const Json damaged = recording.json();
  CHECK(has_note(damaged["run"], "trace_damaged"));
  CHECK(at(damaged, "processes.1.heap") == at(whole, "processes.1.heap"));
  CHECK(damaged["processes"].back()["heap"]["allocated_bytes"].is_null());
}

}  // namespace libstat::test
