#include "shim/timeline/schedule.h"

#include "tests/support/test.h"

namespace libstat::test {
namespace {

using timeline::Occasion;
using timeline::Schedule;
using timeline::Verdict;

constexpr uint64_t kMs = 1'000'000;
constexpr uint64_t kMiB = 1 << 20;

// A process whose clock and kernel the test plays.
struct ScheduledProcess {
  uint64_t now_ns = 1000 * kMs;
  uint64_t cost_ns = 20'000;
  uint64_t live_bytes = 0, peak_live_bytes = 0, rss_bytes = 2 * kMiB;
  timeline::Footprint footprint{rss_bytes, 0};
  bool is_unfinished = false;
  uint64_t sample_count = 0, ask_count = 0;
  Schedule schedule;

  ScheduledProcess() { schedule.start(now_ns, live_bytes, footprint); }

  void touch(uint64_t bytes) {
    rss_bytes += bytes;
    footprint = {std::max(footprint.peak_rss_bytes, rss_bytes), footprint.faulted_bytes + bytes};
  }

  void sample() {
    sample_count++;
    schedule.account({now_ns, cost_ns, live_bytes, rss_bytes, footprint, is_unfinished});
  }

  Verdict offer(Occasion occasion, uint64_t releasing_bytes = 0) {
    peak_live_bytes = std::max(peak_live_bytes, live_bytes);
    const Verdict verdict =
        schedule.decide({occasion, now_ns, live_bytes, peak_live_bytes, releasing_bytes}, [&] {
          ask_count++;
          return footprint;
        });
    if (verdict != Verdict::skip) sample();
    return verdict;
  }

  void offer_for(uint64_t length_ns, Occasion occasion) {
    constexpr uint64_t kStepNs = 50'000;
    for (const uint64_t end_ns = now_ns + length_ns; now_ns < end_ns; now_ns += kStepNs) offer(occasion);
  }
};

}  // namespace

TEST_CASE("a steady process is sampled once in each interval") {
  ScheduledProcess process;
  process.cost_ns = 1000;
  process.offer_for(1001 * kMs, Occasion::busy);
  CHECK(process.sample_count == 100);
  CHECK(process.ask_count == 0);

  process.schedule.widen_interval(100 * kMs);
  process.offer_for(1000 * kMs, Occasion::busy);
  CHECK(process.sample_count == 110);
}

TEST_CASE("samples keep to the budget, whatever one costs and however often it is offered") {
  constexpr uint64_t kLengthNs = 20'000 * kMs;
  ScheduledProcess process;
  process.cost_ns = GENERATE(20'000, 300'000, 600'000);
  process.is_unfinished = GENERATE(false, true);
  process.offer_for(kLengthNs, GENERATE(Occasion::busy, Occasion::before_release, Occasion::before_idling));
  CHECK(process.sample_count * process.cost_ns <= kLengthNs / Schedule::kBudgetParts + process.cost_ns);
  CHECK(process.sample_count * process.cost_ns >= kLengthNs / Schedule::kBudgetParts / 3);
}

TEST_CASE("memory that is touched and released again and again cannot outspend the budget") {
  constexpr uint64_t kRounds = 10'000;
  ScheduledProcess process;
  process.cost_ns = 200'000;
  for (uint64_t round = 0; round < kRounds; round++, process.now_ns += kMs) {
    process.touch(8 * kMiB);
    process.offer(Occasion::before_release, 8 * kMiB);
    process.rss_bytes -= 8 * kMiB;
  }
  CHECK(process.sample_count * process.cost_ns <=
        kRounds * kMs / Schedule::kBudgetParts + Schedule::kMostSavedNs);
}

TEST_CASE("a new top of RSS is sampled before it is released, even with the budget spent") {
  ScheduledProcess process;
  process.cost_ns = 5 * kMs;
  process.sample();
  process.touch(100 * kMiB);
  CHECK(process.offer(Occasion::busy) == Verdict::skip);
  CHECK(process.offer(Occasion::before_release, 100 * kMiB) == Verdict::thorough);
  CHECK(process.offer(Occasion::before_release, 100 * kMiB) == Verdict::skip);
}

TEST_CASE("a growing heap is sampled at each quarter more, and no more often") {
  ScheduledProcess process;
  for (; process.live_bytes < 4096 * kMiB; process.live_bytes += kMiB) process.offer(Occasion::busy);
  // Each step is 1.25 times the last and 1 MiB, rounded up to a whole MiB.
  uint64_t expected_count = 0;
  for (uint64_t mib = 1; mib < 4096; mib = (5 * mib + 3) / 4 + 1) expected_count++;
  CHECK(process.sample_count == expected_count);
}

TEST_CASE("the level at which a process goes to sleep is sampled once") {
  ScheduledProcess process;
  process.live_bytes = 100 * kMiB;
  process.offer(Occasion::busy);
  process.live_bytes = 2 * kMiB;
  CHECK(process.offer(Occasion::busy) == Verdict::skip);
  CHECK(process.offer(Occasion::before_idling) == Verdict::thorough);
  CHECK(process.offer(Occasion::before_idling) == Verdict::skip);
}

TEST_CASE("a program that keeps saying farewell is heard a few times, and then as the budget allows") {
  ScheduledProcess process;
  const auto say_farewell = [&] {
    for (int call = 0; call < 1000; call++) {
      if (process.schedule.allows_farewell(process.now_ns)) process.sample();
    }
  };
  say_farewell();
  CHECK(process.sample_count == 8);
  process.now_ns += 1000 * kMs;
  say_farewell();
  CHECK(process.sample_count == 9);
}

}  // namespace libstat::test
