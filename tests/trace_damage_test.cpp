// Nothing that is done to a trace in use may hurt the program, or the file that takes its place.
#include <sys/stat.h>

#include <random>

#include "tests/support/loss.h"
#include "tests/support/small_disk.h"

namespace libstat::test {
namespace {

namespace fs = std::filesystem;

constexpr char kLastWords[] = "a child ran\ndone\n";
constexpr size_t kLongerThanTraceBytes = 3 << 20;

// What the program does about signals when the damage comes.
Catch::Generators::GeneratorWrapper<std::string> signal_states() {
  return Catch::Generators::values<std::string>(
      {"plain", "blocked", "in_handler", "own_handler", "ignoring"});
}

std::string garbage(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

void overwrite(const std::string& path, size_t offset, const std::string& bytes) {
  std::fstream file(path);
  file.seekp(static_cast<std::streamoff>(offset)) << bytes;
}

// Runs trace_victim, and calls `damage` while it waits.
void check_program_survives(const Scratch& scratch, const std::string& state,
                            const std::function<void()>& damage) {
  mkfifo((scratch / "gate").c_str(), 0600);
  Background victim(
      {program("trace_victim"), state, "gate", "fifo"},
      preloaded(scratch / "trace", {.directory = scratch.path(), .timeout = std::chrono::seconds(30)}));
  victim.wait_for_output("ready");
  damage();
  write_file(scratch / "gate", "");
  const Outcome outcome = victim.wait();
  CHECK(outcome.status == 0);
  CHECK(outcome.out + outcome.err == std::string("ready\n") + kLastWords);
}

// The program keeps 256 blocks, calls everything five times and churns a megabyte. The margin is for its
// shell.
void check_whole_or_loss_stated(const std::string& trace) {
  if (is_refused(trace)) return;
  const Json report = statreport_json({"--json", trace});
  CAPTURE(report["run"]["notes"]);
  if (is_partial(report["run"]["notes"], "heap.allocated_bytes")) return;
  CHECK(number(report, "run.heap.allocated_bytes") ==
        Approx(256 * 300e3 + 5 * 320'740 + 1e6).epsilon(0).margin(100e3));
}

}  // namespace

TEST_CASE("a trace that nobody damages has all of the victim's blocks") {
  const Scratch scratch;
  check_program_survives(scratch, GENERATE(signal_states()), [] {});
  CHECK(at(statreport_json({"--json", scratch / "trace"}), "run.notes") == Json::array());
  check_whole_or_loss_stated(scratch / "trace");
}

TEST_CASE("a trace that is cut short leaves the program alone, and the loss is stated") {
  const std::string state = GENERATE(signal_states());
  const size_t kept_bytes = GENERATE(0, 100, 4096, 6000);
  CAPTURE(state, kept_bytes);
  const Scratch scratch;
  check_program_survives(scratch, state, [&] { fs::resize_file(scratch / "trace", kept_bytes); });
  check_whole_or_loss_stated(scratch / "trace");
  if (kept_bytes == 0) CHECK(fs::file_size(scratch / "trace") == 0);
}

TEST_CASE("a file that is written over a trace in use stays as it was written") {
  const std::string state = GENERATE(signal_states());
  const std::string way = GENERATE("short", "long", "in place");
  const bool is_garbage = GENERATE(false, true);
  CAPTURE(state, way, is_garbage);
  const Scratch scratch;
  std::string content;
  check_program_survives(scratch, state, [&] {
    const size_t size = way == "short"  ? 5000
                        : way == "long" ? kLongerThanTraceBytes
                                        : fs::file_size(scratch / "trace");
    content = is_garbage ? garbage(size) : std::string(size, 0);
    if (way != "in place") fs::resize_file(scratch / "trace", 0);
    overwrite(scratch / "trace", 0, content);
  });
  CHECK((read_file(scratch / "trace") == content));
  CHECK(is_refused(scratch / "trace"));
}

TEST_CASE("damage behind an intact header leaves the program alone, and the loss is stated") {
  const size_t offset = GENERATE(256, 1024, 4096);
  const bool is_garbage = GENERATE(false, true);
  CAPTURE(offset, is_garbage);
  const Scratch scratch;
  check_program_survives(scratch, "plain", [&] {
    const size_t size = fs::file_size(scratch / "trace") - offset;
    overwrite(scratch / "trace", offset, is_garbage ? garbage(size) : std::string(size, 0));
  });
  check_whole_or_loss_stated(scratch / "trace");
}

TEST_CASE("a trace that loses its name leaves the program and its successor alone") {
  const std::string state = GENERATE("plain", "blocked");
  const bool is_replaced = GENERATE(false, true);
  CAPTURE(state, is_replaced);
  const Scratch scratch;
  const std::string content = garbage(kLongerThanTraceBytes);
  check_program_survives(scratch, state, [&] {
    fs::rename(scratch / "trace", scratch / "moved");
    if (is_replaced) write_file(scratch / "trace", content);
  });
  CHECK((is_replaced ? read_file(scratch / "trace") == content : !fs::exists(scratch / "trace")));
  check_whole_or_loss_stated(scratch / "moved");
}

TEST_CASE("truncation is harmless under a signal mask that libc or sigsuspend has set") {
  const Recording recording({program("masked_victim"), GENERATE("timer", "suspend")});
  CHECK(recording.outcome.status == 0);
  CHECK(fs::file_size(recording.trace) == 0);
}

TEST_CASE("a deleted trace leaves the program alone") {
  const Scratch scratch;
  check_program_survives(scratch, GENERATE(signal_states()), [&] { fs::remove(scratch / "trace"); });
  CHECK(is_refused(scratch / "trace"));
}

TEST_CASE("a program's own output to the trace's path stays intact") {
  const std::string state = GENERATE(signal_states());
  const size_t size = GENERATE(as<size_t>(), 10, kLongerThanTraceBytes);
  CAPTURE(state, size);
  const Recording recording({program("trace_victim"), state, "trace.bin", "rewrite", std::to_string(size)});
  CHECK(recording.outcome.status == 0);
  CHECK(recording.outcome.out + recording.outcome.err == kLastWords);
  CHECK((read_file(recording.trace) == std::string(size, 'x')));
}

// A copy-on-write file system needs a new block for each write, as tmpfs does for a write into a hole.
TEST_CASE("a disk with no block for a page of the trace leaves the program alone, and the loss is stated") {
  if (!can_mount()) return;
  const std::string state = GENERATE(signal_states());
  const std::string hole = GENERATE("-o 0", "-o 4096");
  CAPTURE(state, hole);
  const Scratch scratch;
  const Outcome outcome = on_small_disk(scratch, "size=4m",
                                        fmt::format(R"(
    mkfifo gate out
    recorded $PROGRAMS/trace_victim {} gate fifo >out &
    exec <out && read -r ready
    fallocate --punch-hole {} -l 4M $DISK/trace.bin
    cat /dev/zero >$DISK/filler 2>/dev/null || true
    : >gate && cat && wait $!
    rm $DISK/filler && cp $DISK/trace.bin .)",
                                                    state, hole));
  CHECK(outcome.status == 0);
  REQUIRE(outcome.out + outcome.err == kLastWords);
  check_whole_or_loss_stated(scratch / "trace.bin");
}

}  // namespace libstat::test
