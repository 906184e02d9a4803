// Threads under random signals, suspension, cancellation, jumps, forks, scarce descriptors and trace damage.
#include "tests/support/loss.h"

namespace libstat::test {
namespace {

constexpr int kDefaultSeedCount = 36;
constexpr int kCountedSizeClass = 1 << 14;

int seed_count() {
  const char* setting = std::getenv("STRESS_SEEDS");
  return setting == nullptr ? kDefaultSeedCount : std::stoi(setting);
}

// As the program's last line gives it.
std::string counted_blocks(const Json& sizes) {
  for (const Json& row : sizes) {
    if (row["min_bytes"] == kCountedSizeClass)
      return row["allocation_count"].dump() + " " + row["allocated_bytes"].dump();
  }
  return "0 0";
}

}  // namespace

TEST_CASE("a program under stress does as it does alone, and its counts are exact or the loss is stated") {
  const int seed = GENERATE(range(1, seed_count() + 1));
  const char* stacks = seed % 4 == 0 ? "all" : "auto";
  CAPTURE(seed, stacks);
  const Scratch scratch;
  const std::string trace = scratch / "trace.bin";
  const Arguments command = {program("stress"), std::to_string(seed)};
  const Options options{.env = {{"LIBSTAT_STACKS", stacks}}, .timeout = std::chrono::seconds(30)};
  const std::string alone = output_of(command + Arguments{scratch / "other"}, options);

  const Outcome recorded = run(command + Arguments{trace}, preloaded(trace, options));
  REQUIRE(recorded.wait_status == 0);
  CHECK(recorded.out == alone);
  CHECK(recorded.err.empty());

  const bool is_damaged = seed % 3 == 0;
  if (is_damaged && is_refused(trace)) return;
  const Json table = statreport_json({"sizes", "--json", trace});
  const std::string counted = counted_blocks(table["sizes"]);
  const std::string truth = lines_of(alone).back();
  CAPTURE(counted, truth, table["notes"]);
  CHECK((counted == truth || is_partial(table["notes"], "heap.allocated_bytes")));
  CHECK(std::stol(counted) <= std::stol(truth));
}

}  // namespace libstat::test
