// The sampling policies, which are given their time.
#include <random>

#include "reporter/model/trend.h"
#include "shim/heap/sampling_controller.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

using Controller = SamplingController;
constexpr uint64_t kStepNs = 1'000'000;

// A busy program with a steady heap.
struct SimulatedLoad {
  uint64_t heap_bytes;
  double bytes_per_second;
  uint64_t sample_ns;
  Controller::Lane lane = Controller::kSmall;

  // Returns the share of the time that samples took.
  double run(Controller& controller, double seconds) const {
    double spent_ns = 0;
    double bytes = 0;
    for (int step = 0; step < seconds * 1e9 / kStepNs; step++) {
      controller.pass_time(kStepNs, kStepNs, heap_bytes);
      for (bytes += bytes_per_second * kStepNs / 1e9;
           bytes >= static_cast<double>(controller.interval_bytes(lane));) {
        bytes -= static_cast<double>(controller.interval_bytes(lane));
        controller.charge(lane, sample_ns);
        spent_ns += static_cast<double>(sample_ns);
      }
    }
    return spent_ns / (seconds * 1e9);
  }
};

double small_interval(const Controller& controller) {
  return static_cast<double>(controller.interval_bytes(Controller::kSmall));
}

constexpr double kMomentSeconds = 0.25;
constexpr int kMomentCount = 41;

// `bytes_at` is given the share of the run that has passed.
Series exact_series(const std::function<double(double)>& bytes_at) {
  Series series{{}};
  for (int i = 1; i < kMomentCount; i++)
    series.push_back({static_cast<uint64_t>(bytes_at(i / (kMomentCount - 1.0)))});
  series.push_back(series.back());
  return series;
}

// Blocks that are all replaced between moments, and a leak, sampled every 30,000 bytes.
Series sampled_series(std::mt19937& random, const std::function<double(double)>& churning_at,
                      double leak_bytes) {
  constexpr double kInterval = 30'000;
  const auto draw = [&](double bytes) {
    return bytes > 0 ? std::poisson_distribution<int>(bytes / kInterval)(random) * kInterval : 0;
  };
  double leaked = 0;
  Series series = exact_series([&](double share) {
    leaked += draw(leak_bytes / (kMomentCount - 1));
    return leaked + draw(churning_at(share));
  });
  for (Estimate& estimate : series) estimate.variance = static_cast<double>(estimate.value) * kInterval;
  return series;
}

std::optional<double> rate_of(const std::function<double(double)>& bytes_at) {
  const auto trend = find_trend(exact_series(bytes_at), kMomentSeconds);
  return trend ? std::optional(trend->bytes_per_second) : std::nullopt;
}

}  // namespace

TEST_CASE("the interval aims at the target number of live samples when they are affordable") {
  const uint64_t heap_bytes = GENERATE(20'000'000ULL, 160'000'000ULL, 50'000'000'000ULL);
  Controller controller;
  SimulatedLoad{heap_bytes, 1e7, 400}.run(controller, 2);
  CHECK(static_cast<double>(heap_bytes) / small_interval(controller) ==
        Approx(Controller::kTargetSamples).epsilon(0.02));
}

TEST_CASE("a large service keeps its target at 1 GB/s, and only once its heap has stopped growing") {
  Controller controller;
  const SimulatedLoad load{160'000'000, 1e9, 500};
  SimulatedLoad{90'000'000, 1e9, 500}.run(controller, 0.5);
  double growing_share = 0;
  for (uint64_t megabytes = 100; megabytes < 160; megabytes++)
    growing_share += SimulatedLoad{megabytes * 1'000'000, 1e9, 500}.run(controller, 0.005) / 60;
  CHECK(growing_share < 1.2 / Controller::kSmallParts);
  load.run(controller, 0.1);
  CHECK(160e6 / small_interval(controller) > 0.9 * Controller::kTargetSamples);
}

TEST_CASE("cost is held to its ceiling, however dear or frequent the samples") {
  const auto [load, parts] =
      GENERATE(std::pair(SimulatedLoad{1'000'000, 1e9, 500}, Controller::kSmallParts),
               std::pair(SimulatedLoad{1'000'000, 1e8, 20'000}, Controller::kSmallParts),
               std::pair(SimulatedLoad{160'000'000, 1e10, 5000}, Controller::kServiceParts));
  Controller controller;
  load.run(controller, 2);
  CHECK(load.run(controller, 5) == Approx(1.0 / static_cast<double>(parts)).epsilon(0.1));
}

TEST_CASE("a run of large blocks has its own ceiling, and leaves the small interval alone") {
  Controller controller;
  const SimulatedLoad load{1'000'000, 1e12, 500, Controller::kLarge};
  load.run(controller, 2);
  CHECK(load.run(controller, 5) == Approx(1.0 / Controller::kLargeParts).epsilon(0.1));
  CHECK(small_interval(controller) == Controller::kMinIntervalBytes);
}

TEST_CASE("sampling is sparse until a process has some size or some age, and countdowns then start again") {
  Controller controller;
  controller.follow_heap(Controller::kWarmUpBytes - 2000);
  controller.pass_time(Controller::kWarmUpNs - 1, 0, Controller::kWarmUpBytes - 1);
  CHECK(small_interval(controller) == Controller::kFirstIntervalBytes);
  CHECK(controller.epoch() == 0);
  SECTION("size") {
    controller.follow_heap(Controller::kWarmUpBytes);
  }
  SECTION("age") {
    controller.pass_time(1, 0, 0);
  }
  CHECK(small_interval(controller) == Controller::kMinIntervalBytes);
  CHECK(controller.epoch() == 1);
}

TEST_CASE("one preempted sample hardly moves the interval, and a quiet spell undoes a storm") {
  Controller controller;
  SimulatedLoad{1'000'000, 0, 0}.run(controller, 1);
  controller.charge(Controller::kSmall, 1'000'000'000);
  CHECK(small_interval(controller) < 1.2 * Controller::kMinIntervalBytes);
  SimulatedLoad{1'000'000, 1e10, 1000}.run(controller, 1);
  CHECK(small_interval(controller) > 1e6);
  controller.pass_time(10'000'000'000, 0, 1'000'000);
  CHECK(small_interval(controller) == Controller::kMinIntervalBytes);
}

TEST_CASE("a history holds every moment rightly, over months and at any rhythm of changes") {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 200; trial++) {
    format::SiteHistoryRecord history{};
    // The live bytes from each change on.
    std::map<uint64_t, uint64_t> changes{{0, 0}};
    for (uint64_t tick = 0; tick < 1'000'000'000;) {
      const uint64_t before = tick;
      tick += 1 + random() % (1 + (tick >> random() % 12));
      history.fill(before, tick, format::PackedEstimate::pack(changes[before], 0));
      changes[tick] = random() % 1'000'000;
    }
    const uint64_t last_tick = changes.rbegin()->first;
    const uint64_t spacing = format::moment_spacing(last_tick + random() % last_tick);
    size_t wrong_count = 0;
    for (uint64_t moment = spacing; moment <= last_tick; moment += spacing)
      wrong_count += history.at(moment).value == std::prev(changes.lower_bound(moment))->second ? 0 : 1;
    REQUIRE(wrong_count == 0);
  }
  const format::Estimate unpacked = format::PackedEstimate::unpack(
      format::PackedEstimate::pack(123'456'789'012, std::bit_cast<uint64_t>(7e20)));
  CHECK(unpacked.value == 123'456'789'012);
  CHECK(unpacked.variance == Approx(7e20).epsilon(0.002));
}

TEST_CASE("memory that keeps rising is a trend, at its rate") {
  const auto is_near = [](std::optional<double> rate, double truth, double share) {
    return rate && std::abs(*rate - truth) <= share * truth;
  };
  CHECK(is_near(rate_of([](double t) { return 1e7 * t; }), 1e6, 0.01));
  // Behind start-up data, beginning late, in bursts, under a sawtooth, and in an array that doubles.
  CHECK(is_near(rate_of([](double t) { return 1e7 * t + 1e8 * std::min(1.0, 10 * t); }), 1e6, 0.01));
  CHECK(is_near(rate_of([](double t) { return 1e7 * std::max(0.0, t - 0.7); }), 1e6, 0.01));
  CHECK(is_near(rate_of([](double t) { return 2e6 * std::floor(5 * t + 0.5); }), 1e6, 0.3));
  CHECK(is_near(rate_of([](double t) { return 1e7 * t + 2e6 * std::fmod(7.3 * t, 1); }), 1e6, 0.3));
  CHECK(is_near(rate_of([](double t) { return std::exp2(std::ceil(std::log2(1e7 * t))); }), 1e6, 0.1));
}

TEST_CASE(
    "a container that only grew is a trend although its destructor freed it, but not if that was long ago") {
  const auto trend_if_freed_at = [](double share) {
    const Series series = exact_series([=](double t) { return t < share ? 1e7 * t : 0; });
    return find_trend(without_teardown(series), kMomentSeconds);
  };
  REQUIRE(trend_if_freed_at(0.97));
  CHECK(trend_if_freed_at(0.97)->bytes_per_second == Approx(1e6).epsilon(0.01));
  CHECK(!trend_if_freed_at(0.8));
}

TEST_CASE("start-up data, a cache that has filled, a sawtooth and a late step are no trend") {
  for (int percent = 1; percent <= 85; percent++) {
    CAPTURE(percent);
    CHECK(!rate_of([&](double t) { return 1e8 * std::min(1.0, 100 * t / percent); }));
    CHECK(!rate_of([&](double t) { return 100 * t > percent + 10 ? 1e8 : 1e6; }));
    CHECK(!rate_of([&](double t) { return 1e8 * std::fmod((1.5 + percent / 7.0) * t, 1); }));
  }
  CHECK(!rate_of([](double t) { return 1e8 * (1 - std::exp(-20 * t)); }));
  CHECK(!rate_of([](double t) { return 1e4 * t; }));
}

TEST_CASE("sampling noise is no trend, and a sampled leak's stated error covers its rate") {
  std::mt19937 random(1);
  constexpr int kTrials = 2000;
  int false_count = 0;
  int found_count = 0;
  int covered_count = 0;
  for (int trial = 0; trial < kTrials; trial++) {
    const double bytes = 1e4 * std::pow(10, trial % 5);
    const double filled = 0.02 + 0.01 * (trial % 59);
    const Series cache = sampled_series(
        random, [&](double t) { return bytes * std::min(1.0, t / filled); }, 0);
    false_count += find_trend(cache, kMomentSeconds) ? 1 : 0;
    const auto trend = find_trend(sampled_series(
                                      random, [](double) { return 0; }, 3.2e6),
                                  kMomentSeconds);
    found_count += trend ? 1 : 0;
    covered_count += trend && std::abs(trend->bytes_per_second - 3.2e5) <= margin_of(trend->variance) ? 1 : 0;
  }
  CHECK(false_count == 0);
  CHECK(found_count >= 0.998 * kTrials);
  CHECK(covered_count >= 0.93 * kTrials);
  CHECK(covered_count <= 0.97 * kTrials);
}

}  // namespace libstat::test
