#include "shim/folding/waits.h"

#include "shim/folding/fold.h"
#include "shim/folding/slots.h"
#include "shim/folding/tenant.h"
#include "shim/platform/arithmetic.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/trace/records.h"

namespace libstat::folding {
namespace {

// By pid. A start is forgotten if a later one takes its place before the wait.
constexpr size_t kStartCount = 1024;
// The records of a child: its start and its wait.
constexpr uint32_t kRecordsPerChild = 2;
// A process's start in /proc is known only to a tick.
constexpr uint64_t kLongestTickNs = 20 * kMillisecond;

struct Waits {
  uint32_t record_count = 0;
  Start* starts = nullptr;
  format::WaitTotalsRecord* totals = nullptr;
};
LIBSTAT_PER_IMAGE constinit Waits waits;

format::WaitTotalsRecord* wait_totals() {
  if (auto* known = load(waits.totals); known != nullptr) return known;
  auto* record = trace::add<format::WaitTotalsRecord>();
  if (record == nullptr) return nullptr;
  // The reader adds up all that there are, so two threads may each make one.
  trace::commit(*record);
  store(waits.totals, record);
  return record;
}

const Start* take_start(int32_t pid) {
  Start* starts = load(waits.starts);
  Start* start = starts == nullptr ? nullptr : &starts[static_cast<uint32_t>(pid) % kStartCount];
  return start != nullptr && replace(start->pid, pid, 0) ? start : nullptr;
}

bool keeps_unrecorded(const format::ChildRecord& wait) {
  // A tenant's records may go, with these among them.
  return !is_tenant() && (keeps_failure(wait.wait_status) || keeps_heavy({0, 0, 0, counts_of(wait).cpu_ns}));
}

}  // namespace

bool is_folding_children() {
  if (load(table) == nullptr) find_table(fetch_add(waits.record_count, 1) / kRecordsPerChild);
  return load(table) != nullptr && table->pid_namespace == trace::identity.pid_namespace;
}

Start* remember_start(int32_t pid) {
  if (load(waits.starts) == nullptr)
    replace(waits.starts, nullptr, static_cast<Start*>(map_table(sizeof(Start[kStartCount]))));
  Start* starts = load(waits.starts);
  return starts == nullptr ? nullptr : &starts[static_cast<uint32_t>(pid) % kStartCount];
}

void count_unseen_wait() {
  if (auto* totals = wait_totals(); totals != nullptr) fetch_add(totals->uncounted_count, 1);
}

WaitOutcome absorb_wait(const format::ChildRecord& wait) {
  const Start* start = take_start(wait.pid);
  const bool is_ignored = (trace::identity.run_flags & format::kFirstPidOnly) != 0;
  const bool is_unrecorded = !is_ignored && !pass_wait(wait);
  // Without a slot, it may still have been recorded, if it began before the table did or while that was full.
  if (is_unrecorded && (start == nullptr || start->start_ns <= load(table->closed_ns) + kLongestTickNs ||
                        keeps_unrecorded(wait)))
    return {true, start};
  format::WaitTotalsRecord* totals = wait_totals();
  if (totals == nullptr) return {false, nullptr};
  if (wait.user_ns == format::kUnknown) fetch_add(totals->uncounted_count, 1);
  add_counts(totals->all, counts_of(wait));
  raise_to(totals->max_rss_bytes, known_or_zero(wait.max_rss_bytes));
  if (is_unrecorded) {
    add_counts(totals->unrecorded, counts_of(wait));
    fetch_add(totals->unrecorded_count, 1);
    fetch_add(totals->unrecorded_failed_count, wait.wait_status != 0 ? 1 : 0);
  }
  return {false, nullptr};
}

}  // namespace libstat::folding
