// Decides when to sample the process, under one budget. With no thread or timer of our own, the program's
// calls are the only chances. Threads may race on it: it only steers.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shim/platform/arithmetic.h"
#include "shim/platform/budget.h"

namespace libstat::timeline {

enum class Occasion : uint8_t {
  busy,
  before_release,  // RSS may be at a top
  before_idling,   // likewise, and the level may last long
  after_child,     // a tree's RSS is summed from each process's next sample, so that should come soon
};

// What a hook knows without asking the kernel.
struct Chance {
  Occasion occasion = Occasion::busy;
  uint64_t now_ns = 0;
  uint64_t live_bytes = 0, peak_live_bytes = 0;
  uint64_t releasing_bytes = 0;
};

// What one cheap system call tells.
struct Footprint {
  uint64_t peak_rss_bytes = 0, faulted_bytes = 0;
};

enum class Verdict : uint8_t {
  skip,
  regular,
  thorough,  // there may be no other chance to see this state
};

class Schedule {
 public:
  static constexpr uint64_t kFirstIntervalNs = 10'000'000;
  // Sampling takes one part in this many of elapsed time, apart from samples of a new high.
  static constexpr uint64_t kBudgetParts = 400;
  static constexpr uint64_t kMostSavedNs = 2'000'000;

  void start(uint64_t now_ns, uint64_t live_bytes, const Footprint& footprint) {
    budget_.start(now_ns, kFirstCreditNs);
    start_ns_ = sampled_ns_ = now_ns;
    due_ns_ = now_ns + interval_ns_;
    live_bytes_ = highest_live_bytes_ = live_bytes;
    footprint_ = footprint;
  }

  [[nodiscard]] uint64_t due_ns() const { return load(due_ns_); }
  void widen_interval(uint64_t interval_ns) { interval_ns_ = std::max(interval_ns_, interval_ns); }

  // `ask_kernel` returns a Footprint, and is called only now and then.
  template <class AskKernel>
  Verdict decide(const Chance& chance, AskKernel ask_kernel) {
    if (chance.occasion == Occasion::before_idling && has_shifted(chance)) return Verdict::thorough;
    if (chance.occasion == Occasion::after_child && is_stale(chance)) return Verdict::regular;
    if (chance.occasion != Occasion::busy && is_new_top(chance, ask_kernel)) return Verdict::thorough;
    return chance.now_ns >= due_ns() || has_grown(chance) ? Verdict::regular : Verdict::skip;
  }

  // The image may be about to end, or to lose sight of /proc.
  bool allows_farewell(uint64_t now_ns) {
    farewell_count_ = std::min(farewell_count_ + 1, kFreeFarewells);
    return now_ns >= farewell_due_ns_;
  }

  struct Sampled {
    uint64_t now_ns = 0, cost_ns = 0;
    uint64_t live_bytes = 0, rss_bytes = 0;  // an RSS that was not read is 0
    Footprint footprint;
    bool is_unfinished = false;  // the rest of its work is left for the next
  };
  void account(const Sampled& sample) {
    budget_.spend(sample.now_ns, sample.cost_ns);
    // Regular samples leave half the budget to those that catch a top.
    const uint64_t spacing_ns = 2 * kBudgetParts * sample.cost_ns;
    // A young process's first samples are slow, and must not leave most of its life unseen.
    const uint64_t regular_ns = std::max(interval_ns_, std::min(spacing_ns, (sample.now_ns - start_ns_) / 2));
    store(due_ns_, sample.now_ns + (sample.is_unfinished ? spacing_ns / 2 : regular_ns));
    if (farewell_count_ >= kFreeFarewells) farewell_due_ns_ = sample.now_ns + spacing_ns;
    sampled_ns_ = sample.now_ns;
    live_bytes_ = sample.live_bytes;
    highest_live_bytes_ = std::max(highest_live_bytes_, sample.live_bytes);
    highest_rss_bytes_ = std::max(highest_rss_bytes_, sample.rss_bytes);
    footprint_ = {std::max(footprint_.peak_rss_bytes, sample.footprint.peak_rss_bytes),
                  sample.footprint.faulted_bytes};
  }

 private:
  static constexpr uint64_t kFirstCreditNs = 200'000;
  // Asking the kernel is charged this much, and happens this often at most unless much memory is released.
  static constexpr uint64_t kAskCostNs = 1'000, kAskSpacingNs = 500'000;
  // A smaller change is not worth a sample of its own.
  static constexpr uint64_t kLeastStepBytes = 1 << 20;
  // Up to this RSS, the regular samples and the last one are enough.
  static constexpr uint64_t kBareProcessBytes = 3 << 20;
  // Enough for any program that really is leaving. One that goes on saying so is held to the budget.
  static constexpr uint32_t kFreeFarewells = 8;

  // Each such rise is a fixed share, so there are few of them, and they need no budget.
  [[nodiscard]] bool has_grown(const Chance& chance) const {
    return chance.live_bytes >= highest_live_bytes_ + highest_live_bytes_ / 4 + kLeastStepBytes;
  }

  // Otherwise the timeline could not tell the level at which the process slept from one that it passed
  // through.
  [[nodiscard]] bool has_shifted(const Chance& chance) const {
    return distance(chance.live_bytes, live_bytes_) > live_bytes_ / 8 + kLeastStepBytes &&
           may_borrow_time(chance);
  }

  [[nodiscard]] bool is_stale(const Chance& chance) const {
    return chance.now_ns >= sampled_ns_ + kFirstIntervalNs / 2 && may_borrow_time(chance);
  }

  [[nodiscard]] bool may_borrow_time(const Chance& chance) const {
    return budget_.credit_ns(chance.now_ns) > -static_cast<int64_t>(kMostSavedNs);
  }

  // The heap has turned down from a new peak.
  bool has_turned(const Chance& chance) {
    const uint64_t peak_bytes = chance.peak_live_bytes;
    if (peak_bytes <= turned_peak_bytes_ + peak_bytes / 32 ||
        chance.live_bytes >= peak_bytes - peak_bytes / 64)
      return false;
    turned_peak_bytes_ = peak_bytes;
    return true;
  }

  template <class AskKernel>
  bool is_new_top(const Chance& chance, AskKernel ask_kernel) {
    const uint64_t highest_bytes = std::max(highest_rss_bytes_, kBareProcessBytes);
    const uint64_t step_bytes = std::max(highest_bytes / 32, kLeastStepBytes);
    const bool is_turn = has_turned(chance);
    const bool has_credit = budget_.credit_ns(chance.now_ns) > 0;
    if (!is_turn && chance.now_ns < ask_due_ns_ && chance.releasing_bytes < (has_credit ? 1 : 8) * step_bytes)
      return false;
    const Footprint now = ask_kernel();
    budget_.spend(chance.now_ns, kAskCostNs);
    ask_due_ns_ = chance.now_ns + kAskSpacingNs;
    // Rises of the kernel's peak need no budget either. It may be from before an exec, and then only page
    // faults tell of growth.
    const bool has_risen =
        now.peak_rss_bytes > footprint_.peak_rss_bytes &&
        left_of(now.peak_rss_bytes, highest_bytes) >= (has_credit || is_turn ? 1 : 3) * step_bytes;
    return has_risen || (has_credit && left_of(now.faulted_bytes, footprint_.faulted_bytes) >= step_bytes);
  }

  Budget<kBudgetParts, kMostSavedNs> budget_;
  uint64_t interval_ns_ = kFirstIntervalNs;
  uint64_t start_ns_ = 0, due_ns_ = 0, ask_due_ns_ = 0, farewell_due_ns_ = 0;
  uint32_t farewell_count_ = 0;
  uint64_t turned_peak_bytes_ = 0, highest_live_bytes_ = 0, highest_rss_bytes_ = 0;
  // At the last sample.
  uint64_t sampled_ns_ = 0, live_bytes_ = 0;
  Footprint footprint_;
};

}  // namespace libstat::timeline
