// One sweep through time. Between two of its points a process counts with its mean live bytes, and its
// floor and ceiling give the error. Its RSS is that of the later point: memory is touched after the call
// that allocates it, so the sample that shows it comes at the end of the time that it was held.
#include "reporter/model/merge.h"

#include <cmath>
#include <utility>

#include "reporter/model/derived.h"
#include "reporter/model/sharing.h"
#include "reporter/model/tree_memory.h"

namespace libstat {
namespace {

constexpr size_t kMostMergedPoints = 1000;
constexpr Number kMostUnexplainedRatio = 1.1;
constexpr Number kMostUnexplainedBytes = 4 << 20;

// What one process adds to the sums, or the sums themselves.
struct HeapLevel {
  Number low = 0, live = 0, high = 0, slop = 0;
};

enum class Step { start, peak, point, share };

struct SweepEvent {
  double seconds;
  size_t process;
  Step step;
  size_t index;  // of the point or the share
};

// Where the sweep is in one process.
// What was left of a fork's inherited bytes at some moment.
struct InheritedLeft {
  Number bytes = 0;
  Number margin = 0;       // of its sampling error, which chance all but never passes
  Number freed_bytes = 0;  // by the fork until then

  // Earlier, more was left, but only by what has been freed in between.
  [[nodiscard]] Number most_after(Number then_freed_bytes) const {
    return bytes + *excess(freed_bytes, then_freed_bytes);
  }
};

// A fork's sites hold only its own blocks, so the rest of its heap is inherited.
std::vector<InheritedLeft> find_inherited_left(const Process& process) {
  if (!process.forked || !process.stacks.histories || process.timeline.empty()) return {};
  const auto left_at = [&](const TimelinePoint& point, Figure live, Estimate HeapSite::*own_bytes) {
    Estimate own;
    for (const HeapSite& site : process.stacks.sites) own.add(site.*own_bytes);
    return InheritedLeft{*excess(process.figures[live].value_or(0), own.value), 2 * own.margin(),
                         freed_bytes_by(process, point)};
  };
  const auto after_peak =
      std::find_if(process.timeline.begin(), process.timeline.end() - 1, [&](const TimelinePoint& point) {
        return point.seconds >= process.figures[Figure::max_live_at_seconds];
      });
  return {left_at(*after_peak, Figure::max_live_bytes, &HeapSite::live_at_peak_bytes),
          left_at(process.timeline.back(), Figure::end_live_bytes, &HeapSite::live_at_end_bytes)};
}

struct Cursor {
  size_t next_point = 0;
  bool alive = false;
  SharedBytes shared;  // of its inherited bytes, were it to free none
  Number unfreed = 0;  // the lowest that its heap has been, and so the most that is left of them
  std::vector<InheritedLeft> inherited_left;
  HeapLevel level;
};

// The mean, unless that shows the heap to have been at its closing level for nearly all of the interval.
Number usual_live_bytes(const TimelinePoint& point) {
  constexpr Number kBriefShare = 0.03;
  const Number mean = point.mean_live_bytes.value_or(0);
  const Number closing = point.live_bytes.value_or(0);
  const Number range = point.max_live_bytes.value_or(0) - point.min_live_bytes.value_or(0);
  return std::abs(mean - closing) <= kBriefShare * range ? closing : mean;
}

class Sweep {
 public:
  Sweep(Run& run, double start_seconds, double end_seconds)
      : run_(run),
        shared_(find_shared_heaps(run.processes)),
        cursors_(run.processes.size()),
        memory_(run.processes),
        now_(start_seconds),
        emitted_at_(start_seconds),
        gap_seconds_((end_seconds - start_seconds) / kMostMergedPoints) {}

  Number run() {
    for (const SweepEvent& event : ordered_events()) {
      if (event.seconds > now_) pass_time(event.seconds);
      apply(event);
    }
    emit();
    set_figures();
    return unmeasured_at_peak_bytes_;
  }

 private:
  // At equal times an earlier process goes first, so an image has gone before its successor comes.
  [[nodiscard]] std::vector<SweepEvent> ordered_events() const {
    std::vector<SweepEvent> events;
    for (size_t p = 0; p < run_.processes.size(); p++) {
      const Process& process = run_.processes[p];
      events.push_back({process.start_seconds, p, Step::start, 0});
      for (size_t i = 0; i < shared_[p].size(); i++)
        events.push_back({shared_[p][i].seconds, p, Step::share, i});
      if (const Observed& at = process.figures[Figure::max_live_at_seconds]) {
        events.push_back({static_cast<double>(*at), p, Step::peak, 0});
      }
      for (size_t i = 0; i < process.timeline.size(); i++)
        events.push_back({process.timeline[i].seconds, p, Step::point, i});
    }
    std::stable_sort(events.begin(), events.end(),
                     [](const auto& a, const auto& b) { return a.seconds < b.seconds; });
    return events;
  }

  void pass_time(double until_seconds) {
    if (now_ > emitted_at_ && until_seconds - emitted_at_ >= gap_seconds_) emit();
    byte_seconds_ += sum_.live * (until_seconds - now_);
    observe_heap();
    // Each process's RSS is that of its next sample, so the sum belongs to the end of the stretch.
    now_ = until_seconds;
    observe_memory();
  }

  void apply(const SweepEvent& event) {
    const Process& process = run_.processes[event.process];
    Cursor& cursor = cursors_[event.process];
    switch (event.step) {
      case Step::start:
        cursor.alive = true;
        memory_.enter(event.process);
        cursor.unfreed = process.figures[Figure::inherited_bytes].value_or(0);
        cursor.inherited_left = find_inherited_left(process);
        if (shared_[event.process].empty())
          add_to(run_.figures[Figure::inherited_bytes], process.figures[Figure::inherited_bytes]);
        break;
      case Step::share:
        cursor.shared = shared_[event.process][event.index].bytes;
        break;
      case Step::peak:
        visit_heap(process, cursor, *process.figures[Figure::max_live_bytes],
                   process.figures[Figure::max_slop_bytes].value_or(0));
        observe_heap();
        break;
      case Step::point:
        reach_point(event.process);
        break;
    }
    enter_interval(event.process);
  }

  void reach_point(size_t member) {
    const Process& process = run_.processes[member];
    Cursor& cursor = cursors_[member];
    const size_t index = cursor.next_point;
    const TimelinePoint& point = process.timeline[index];
    const TimelinePoint* previous = index == 0 ? nullptr : &process.timeline[index - 1];
    const auto add_growth = [&](auto total) {
      totals_.*total = (totals_.*total).value_or(0) + (point.*total).value_or(0) -
                       (previous ? (previous->*total).value_or(0) : 0);
    };
    for (const auto& total : kRunningCounts) add_growth(total.value);
    for (const auto& total : kRunningTimes) add_growth(total.value);

    cursor.unfreed = std::min<Number>(cursor.unfreed, point.min_live_bytes.value_or(0));
    visit_heap(process, cursor, point.live_bytes.value_or(0), point.slop_bytes.value_or(0));
    observe_heap();
    observe_memory();
    // The kernel's high-water mark may lie between samples; it is most likely near the highest.
    if (point.memory && point.memory->seconds == process.figures[Figure::breakdown_at_seconds]) {
      raise_rss(memory_.rss_bytes() +
                *excess(process.figures[Figure::max_rss_bytes].value_or(0), point.memory->rss_bytes));
    }
    cursor.alive = ++cursor.next_point < process.timeline.size();
  }

  // A moment at which the process's own live bytes are known.
  void visit_heap(const Process& process, Cursor& cursor, Number live, Number slop) {
    set_level(process, cursor, {live, live, live, slop});
  }

  void enter_interval(size_t member) {
    const Process& process = run_.processes[member];
    Cursor& cursor = cursors_[member];
    if (!cursor.alive && process.is_there_at_end) {
      const TimelinePoint& last = process.timeline.back();
      return visit_heap(process, cursor, last.live_bytes.value_or(0), last.slop_bytes.value_or(0));
    }
    if (!cursor.alive) {
      move_level(cursor, {});
      return memory_.leave(member);
    }
    const TimelinePoint& point = process.timeline[cursor.next_point];
    const Number mean = usual_live_bytes(point);
    const Number slop =
        point.slop_bytes.value_or(0) * at_most(quotient(mean, point.live_bytes), 1).value_or(0);
    const HeapLevel level{Number(point.live_floor_bytes), mean, Number(point.live_ceiling_bytes), slop};
    set_level(process, cursor, level);
    if (!point.memory) return;
    // A last sample that the process's own breakdown passed over does not serve the run's either.
    const bool passed_over = point.memory->seconds > process.figures[Figure::breakdown_at_seconds] &&
                             point.memory->rss_bytes >= process.figures[Figure::breakdown_rss_bytes];
    memory_.set_sample(member, &*point.memory,
                       has_parts(*point.memory) && !passed_over ? &*point.memory : memory_.parts_of(member));
  }

  // Takes out what another process counts, and widens the bounds by the process's own error.
  void set_level(const Process& process, Cursor& cursor, const HeapLevel& own) {
    const Number error = process.figures[Figure::max_live_error_bytes].value_or(0);
    const TimelinePoint& next = process.timeline[std::min(cursor.next_point, process.timeline.size() - 1)];
    const Number ever_live =
        process.figures[Figure::inherited_bytes].value_or(0) + next.allocated_bytes.value_or(0);
    const Number least = *excess(cursor.shared.least, freed_bytes_by(process, next));
    Number likely = std::min(cursor.shared.likely, cursor.unfreed);
    for (const InheritedLeft& left : cursor.inherited_left) {
      const Number bytes = left.most_after(freed_bytes_by(process, next));
      if (bytes + left.margin < likely) likely = std::max(least, bytes);
    }
    const Number most = std::min(cursor.shared.most, cursor.unfreed);
    const bool may_be_gone = process.may_have_ended_earlier && &next == &process.timeline.back();
    move_level(cursor,
               {may_be_gone ? 0 : *excess(own.low - error, most), *excess(own.live, likely),
                std::min(*excess(own.high + error, least), *excess(ever_live, cursor.shared.least)),
                *excess(Number(nearest_count(own.slop)), likely > 0 ? process.inherited_slop_bytes : 0)});
  }

  void move_level(Cursor& cursor, const HeapLevel& level) {
    for (const auto field : {&HeapLevel::low, &HeapLevel::live, &HeapLevel::high, &HeapLevel::slop}) {
      sum_.*field += level.*field - cursor.level.*field;
    }
    cursor.level = level;
  }

  void observe_heap() {
    if (sum_.live > peak_.live) peak_seconds_ = now_;
    for (const auto field : {&HeapLevel::low, &HeapLevel::live, &HeapLevel::high, &HeapLevel::slop}) {
      peak_.*field = std::max(peak_.*field, sum_.*field);
    }
    const uint64_t live = nearest_count(sum_.live);
    pending_.min_live_bytes = std::min(pending_.min_live_bytes.value_or(live), live);
    pending_.max_live_bytes = std::max(pending_.max_live_bytes.value_or(live), live);
  }

  void raise_rss(Number rss) {
    if (rss <= run_.figures[Figure::max_rss_bytes]) return;
    run_.figures[Figure::max_rss_bytes] = rss;
    unmeasured_at_peak_bytes_ = memory_.unmeasured_bytes();
  }

  void observe_memory() {
    const uint64_t rss = memory_.rss_bytes();
    const uint64_t parted_rss = memory_.parted_rss_bytes();
    // RSS that was seen only from outside has no parts, and older ones do not describe it.
    const bool parts_hold = rss <= kMostUnexplainedRatio * parted_rss + kMostUnexplainedBytes;
    if (parted_rss > highest_parts_.rss_bytes || (parts_hold && parted_rss == highest_parts_.rss_bytes)) {
      highest_parts_ = memory_.parts();
      highest_parts_.seconds = now_;
    }
    if (rss <= (pending_.memory ? pending_.memory->rss_bytes : 0)) return;
    pending_.memory = parts_hold ? memory_.parts() : MemoryPoint();
    pending_.memory->seconds = now_;
    pending_.memory->rss_bytes = rss;
    raise_rss(rss);
  }

  void emit() {
    observe_heap();
    TimelinePoint& point = run_.timeline.emplace_back(totals_);
    point.seconds = now_;
    point.memory = pending_.memory;
    if (run_.figures[Figure::allocated_bytes]) {
      point.live_bytes = nearest_count(sum_.live);
      point.min_live_bytes = pending_.min_live_bytes;
      point.max_live_bytes = pending_.max_live_bytes;
      const uint64_t mean = nearest_count(quotient(byte_seconds_, now_ - emitted_at_).value_or(sum_.live));
      point.mean_live_bytes = std::clamp(mean, *point.min_live_bytes, *point.max_live_bytes);
      if (run_.figures[Figure::max_slop_bytes]) point.slop_bytes = nearest_count(sum_.slop);
    }
    pending_ = {};
    byte_seconds_ = 0;
    emitted_at_ = now_;
  }

  void set_figures() {
    Figures& figures = run_.figures;
    if (highest_parts_.rss_bytes > 0) set_breakdown(highest_parts_, figures);
    if (!figures[Figure::allocated_bytes]) return;
    add_to(figures[Figure::inherited_bytes], 0);
    for (const Process& process : run_.processes) {
      const Number own_peak = process.figures[Figure::max_live_bytes].value_or(0);
      const Number own_error = process.figures[Figure::max_live_error_bytes].value_or(0);
      if (own_peak > peak_.live)
        peak_seconds_ = static_cast<double>(*process.figures[Figure::max_live_at_seconds]);
      peak_.live = std::max(peak_.live, own_peak);
      peak_.low = std::max(peak_.low, own_peak - own_error);
      peak_.high = std::max(peak_.high, own_peak + own_error);
    }
    const Number ever_live = *figures[Figure::inherited_bytes] + *figures[Figure::allocated_bytes];
    figures[Figure::max_live_bytes] = peak_.live;
    figures[Figure::max_live_error_bytes] =
        std::max({std::min(peak_.high, ever_live) - peak_.live, peak_.live - peak_.low, Number(0)});
    figures[Figure::max_live_at_seconds] = peak_seconds_;
    figures[Figure::end_live_bytes] = sum_.live;
    if (figures[Figure::max_slop_bytes]) raise_to(figures[Figure::max_slop_bytes], peak_.slop);
    show_peak(run_);
  }

  Run& run_;
  const std::vector<std::vector<SharedHeap>> shared_;
  std::vector<Cursor> cursors_;
  TreeMemory memory_;
  double now_;
  double emitted_at_;
  const double gap_seconds_;

  // The sums at this moment.
  HeapLevel sum_;
  TimelinePoint totals_;

  // Since the last point of the merged timeline.
  TimelinePoint pending_;
  Number byte_seconds_ = 0;

  HeapLevel peak_;
  double peak_seconds_ = 0;
  MemoryPoint highest_parts_;
  Number unmeasured_at_peak_bytes_ = 0;
};

}  // namespace

Number merge_timelines(Run& run, double start_seconds, double end_seconds) {
  // No peak of a tree is below that of one process.
  for (const Process& process : run.processes) {
    for (const Figure figure : {Figure::max_slop_bytes, Figure::max_rss_bytes})
      raise_to(run.figures[figure], process.figures[figure]);
  }
  return Sweep(run, start_seconds, end_seconds).run();
}

}  // namespace libstat
