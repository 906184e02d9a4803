#include "shim/timeline/batch_policy.h"

#include "tests/support/test.h"

namespace libstat::test {
namespace {

constexpr uint64_t kMillisecondNs = 1'000'000;

// A thread whose balance outruns its threshold at a steady rate.
struct Batcher {
  BatchPolicy policy;
  BatchPolicy::Moment moment;
  int64_t threshold_bytes = 1024;

  int64_t overflow(int count, uint64_t step_ns) {
    for (int i = 0; i < count; i++) {
      moment.now_ns += step_ns;
      threshold_bytes = policy.after_overflow(threshold_bytes, moment);
    }
    return threshold_bytes;
  }

  int64_t wait(uint64_t ns) {
    moment.now_ns += ns;
    return threshold_bytes = policy.after_time(threshold_bytes, moment);
  }
};

Batcher one_of(uint32_t thread_count, int64_t peak_bytes = 1'000'000) {
  return {{}, {1000 * kMillisecondNs, peak_bytes, thread_count}};
}

}  // namespace

TEST_CASE("a batch threshold doubles at every 64th overflow") {
  Batcher thread = one_of(4);
  CHECK(thread.overflow(63, 1000) == 1024);
  CHECK(thread.overflow(1, 1000) == 2048);
  CHECK(thread.overflow(64, 1000) == 4096);
}

TEST_CASE("the thresholds of several threads stop at 72 KiB each, or 1/256 of the peak together") {
  CHECK(one_of(4).overflow(10'000, 1000) == 72 << 10);
  CHECK(one_of(4, int64_t{1} << 32).overflow(10'000, 1000) * 4 == 1 << 24);
}

TEST_CASE("only a lone thread that is very busy gets 1 MiB") {
  CHECK(one_of(1).overflow(10'000, 1000) == 1 << 20);
  CHECK(one_of(1).overflow(10'000, kMillisecondNs) == 72 << 10);
}

TEST_CASE("a wide threshold halves every 50 ms once it is no longer outrun") {
  Batcher thread = one_of(1);
  thread.overflow(6400, 1000);
  CHECK(thread.wait(49 * kMillisecondNs) == 1 << 20);
  CHECK(thread.wait(kMillisecondNs) == 1 << 19);
  CHECK(thread.wait(kMillisecondNs) == 1 << 19);
  for (int i = 0; i < 20; i++) thread.wait(50 * kMillisecondNs);
  CHECK(thread.threshold_bytes == 64 << 10);
}

TEST_CASE("the threshold of a thread that has ended stays 0") {
  Batcher thread = one_of(1);
  thread.threshold_bytes = 0;
  CHECK(thread.overflow(1000, 1000) == 0);
  CHECK(thread.wait(1000 * kMillisecondNs) == 0);
}

TEST_CASE("the high-water mark starts ahead only well below the peak, and never by the whole threshold") {
  const int64_t moved_bytes = GENERATE(-5000, -10, 0, 10, 5000);
  CHECK(BatchPolicy::head_start_bytes(1024, moved_bytes, false) == 0);
  CHECK(BatchPolicy::head_start_bytes(1024, moved_bytes, true) > 0);
  CHECK(BatchPolicy::head_start_bytes(1024, moved_bytes, true) < 1024);
}

}  // namespace libstat::test
