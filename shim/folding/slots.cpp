#include "shim/folding/slots.h"

#include <sys/wait.h>

#include <cerrno>

#include "shim/platform/critical_section.h"
#include "shim/platform/proc.h"
#include "shim/trace/records.h"

namespace libstat::folding {
namespace {

using format::SlotTable;
using format::Tenancy;

// Between a parent's wait and its pass_wait(), the child seems to have gone unwaited for.
constexpr uint64_t kWaitGraceNs = 250 * kMillisecond;
// More than one for each new process, so that slots come free faster than they are taken.
constexpr int kProbesPerProcess = 3;
// After this many, only the first of each ending is kept.
constexpr uint32_t kMostKeptFailures = 1000;
// A process displaces one of the heaviest only by this part of it, so slow growth keeps few.
constexpr uint64_t kHeavierParts = 8;

Tenancy tenancy(int32_t pid, bool is_gone, uint64_t time_ns) {
  Tenancy made{};
  made.pid = static_cast<uint32_t>(pid);
  made.is_gone = is_gone ? 1 : 0;
  made.time = (time_ns - trace::seal) >> Tenancy::kTimeShift;
  return made;
}

void make_table(const trace::OpenTrace& file) {
  const trace::Extent extent = trace::add_extent(file, format::kSlotTableBytes);
  if (extent.header == nullptr) return;
  auto* made = trace::trailing<SlotTable>(*extent.header);
  made->pid_namespace = trace::identity.pid_namespace;
  made->closed_ticks = boot_ticks();
  made->closed_ns = now_ns();
  trace::commit_extent(extent, format::kSlotTableExtent);
  replace(trace::header->slot_table_offset, 0, extent.place.offset);
}

// Finds the tenants that no recorded parent waits for. Returns how many slots have been used.
size_t probe_tenants() {
  const size_t used_count =
      std::partition_point(table->tenancies, std::end(table->tenancies),
                           [](const Tenancy& tenant) { return load(tenant).pid != 0; }) -
      table->tenancies;
  int probe_count = 0;
  for (size_t i = 0; i < used_count && probe_count < kProbesPerProcess; i++) {
    Tenancy& tenant = table->tenancies[(load(table->probe_count) + i) % used_count];
    const Tenancy seen = load(tenant);
    if (seen.is_gone != 0) continue;
    const auto pid = static_cast<int32_t>(seen.pid);
    if (Kernel::call(SYS_tgkill, pid, pid, 0) == -ESRCH)
      replace(tenant, seen, tenancy(pid, true, now_ns() + kWaitGraceNs));
    if (++probe_count == kProbesPerProcess) fetch_add(table->probe_count, static_cast<uint32_t>(i + 1));
  }
  return used_count;
}

// The latest tenant with this pid.
std::optional<size_t> find_tenant(int32_t pid, bool may_be_gone) {
  const uint64_t now = tenancy(0, false, now_ns()).time;
  for (size_t slot = 0; slot < SlotTable::kSlotCount; slot++) {
    const Tenancy seen = load(table->tenancies[slot]);
    if (seen.pid == 0) break;
    if (static_cast<int32_t>(seen.pid) == pid && (seen.is_gone == 0 || (may_be_gone && seen.time > now)))
      return slot;
  }
  return std::nullopt;
}

std::optional<size_t> take_first(size_t end, Tenancy taker, bool is_last_resort) {
  for (size_t slot = 0; slot < end; slot++) {
    const Tenancy seen = load(table->tenancies[slot]);
    const bool is_free =
        seen.pid == 0 ||
        (seen.is_gone != 0 &&
         (is_last_resort || (seen.time <= taker.time && load(table->states[slot].unborn_count) == 0)));
    if (is_free && replace(table->tenancies[slot], seen, taker)) return slot;
  }
  return std::nullopt;
}

}  // namespace

void find_table(uint32_t process_count) {
  const uint32_t& offset = trace::header->slot_table_offset;
  if (load(table) != nullptr || (trace::identity.run_flags & format::kScanAtExit) != 0 ||
      (load(offset) == 0 && process_count < format::kUnfoldedProcessCount))
    return;
  critical_section([&] {
    const trace::OpenTrace file;
    if (load(offset) == 0) make_table(file);
    auto* found =
        trace::map_extent(file, {load(offset), format::kSlotTableBytes / format::kBlockBytes}).header;
    if (found == nullptr || found->process_id != format::kSlotTableExtent) return;
    store(table, trace::trailing<SlotTable>(*found));
  });
}

std::optional<size_t> slot_of(int32_t pid) {
  return find_tenant(pid, false);
}

std::optional<size_t> take_slot(int32_t pid) {
  const size_t used_count = probe_tenants();
  const Tenancy taker = tenancy(pid, false, now_ns());
  auto slot = take_first(SlotTable::kSlotCount, taker, false);
  if (!slot) slot = take_first(used_count, taker, true);
  if (!slot) {
    raise_to(table->closed_ticks, boot_ticks());
    raise_to(table->closed_ns, now_ns());
  }
  return slot;
}

bool pass_wait(const format::ChildRecord& wait) {
  const auto slot = find_tenant(wait.pid, true);
  if (!slot) return false;
  format::ChildRecord& passed = table->states[*slot].wait;
  format::ChildRecord unfinished = wait;
  unfinished.end_ns = 0;
  passed = unfinished;
  store(passed.end_ns, wait.end_ns);
  // A probe may mark it meanwhile, and the slot then comes free a little later.
  const Tenancy seen = load(table->tenancies[*slot]);
  if (static_cast<int32_t>(seen.pid) == wait.pid)
    replace(table->tenancies[*slot], seen, tenancy(wait.pid, true, trace::seal));
  return true;
}

bool keeps_failure(std::optional<int> wait_status) {
  constexpr size_t kFirstSignal = 256, kUnseen = SlotTable::kEndingCount - 1;
  if (wait_status == 0) return false;
  const size_t ending = !wait_status              ? kUnseen
                        : WIFEXITED(*wait_status) ? WEXITSTATUS(*wait_status)
                                                  : kFirstSignal + WTERMSIG(*wait_status);
  const bool is_first = replace(table->was_kept[ending], 0, 1);
  if (!is_first && load(table->kept_failure_count) >= kMostKeptFailures) return false;
  fetch_add(table->kept_failure_count, 1);
  return true;
}

bool keeps_heavy(const uint64_t (&measures)[SlotTable::kMeasureCount]) {
  bool is_heavy = false;
  for (size_t i = 0; i < SlotTable::kMeasureCount; i++) {
    uint64_t& lightest = *std::ranges::min_element(table->heaviest[i], {}, load<uint64_t>);
    const uint64_t seen = load(lightest);
    if (measures[i] <= seen || measures[i] - seen <= seen / kHeavierParts) continue;
    raise_to(lightest, measures[i]);
    is_heavy = true;
  }
  return is_heavy;
}

}  // namespace libstat::folding
