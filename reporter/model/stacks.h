// The call stacks of one process and what was counted against them, before any symbol is looked up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reporter/model/estimate.h"
#include "shim/format/history.h"
#include "shim/format/process.h"
#include "shim/format/stacks.h"

namespace libstat {

struct Module {
  std::string path;
  std::vector<uint8_t> build_id;
  std::optional<uint64_t> file_bytes, modified_unix_ns;
};

// An address as its module's ELF file numbers it, or a run-time address if it has no module.
struct Address {
  std::optional<uint32_t> module;  // index into Stacks::modules
  uint64_t value = 0;
};

// An index into Stacks::frames, which names the stack from that frame outwards. Empty: no stack was taken.
using StackId = std::optional<uint32_t>;

struct RawFrame {
  Address return_address;
  StackId caller;  // always a lower index
};

// What one stack allocated on one thread, or the sum of several such.
struct HeapSite {
  StackId stack;
  uint64_t sample_count = 0;
  Estimate allocated_bytes{}, allocation_count{}, live_at_peak_bytes{}, live_at_end_bytes{};
  Estimate slop_bytes{}, short_lived_count{};
  Estimate live_at_end_count{};
  // At the moments that a query asks for.
  Estimate live_bytes{}, earlier_bytes{};
  double growth_variance = 0;

  int32_t tid = 0;  // 0 if threads share it
  uint64_t changed_tick = 0;
  Estimate last_live_bytes{};         // since then, even if its process was gone by the run's end
  std::optional<uint32_t> history{};  // index into SiteHistories::records

  [[nodiscard]] Number growth_bytes() const { return Number(live_bytes.value) - earlier_bytes.value; }

  void add(const HeapSite& part) {
    sample_count += part.sample_count;
    growth_variance += part.growth_variance;
    for (const auto member :
         {&HeapSite::allocated_bytes, &HeapSite::allocation_count, &HeapSite::live_at_peak_bytes,
          &HeapSite::live_at_end_bytes, &HeapSite::slop_bytes, &HeapSite::short_lived_count,
          &HeapSite::live_at_end_count, &HeapSite::live_bytes, &HeapSite::earlier_bytes})
      (this->*member).add(part.*member);
  }
};

// Read them through model/history.h.
struct SiteHistories {
  double start_seconds = 0;
  uint64_t latest_tick = 0;  // at which any site changed
  bool is_partial = false;
  std::vector<format::SiteHistoryRecord> records{};
};

struct MappingSite {
  StackId stack;
  uint64_t call_count = 0;
  uint64_t total_bytes = 0;
  // At the sample with the highest RSS.
  uint64_t mapped_bytes = 0;
  std::optional<uint64_t> resident_bytes = 0;  // empty if it is too sparse to probe
};

// One stack's part in a lock's waits: the time that it waited, or that others waited while it held the lock.
struct WaitShare {
  StackId stack;
  int32_t tid = 0;  // of a waiter, if threads were told apart
  uint64_t count = 0;
  double seconds = 0;
};

// Waits still in progress are included.
struct Lock {
  format::SyncKind kind{};
  std::optional<uint64_t> address;  // empty for the sum of those past the shim's limit
  Address location;
  uint32_t flags = 0;  // format::LockFlag
  StackId made_at;     // the one frame that initialised it
  StackId stack;       // that waited longest; in a trace of format 1, any that waited long
  // Neither adds up to more than the lock's wait. A stack may come several times.
  std::vector<WaitShare> waiters, holders;
  uint64_t wait_count = 0;
  double wait_seconds = 0;
  double max_wait_seconds = 0;
  bool contended = false;  // threads competed for it, as opposed to waiting for work
};

// What a leak scan found. The bytes are in Figure::unreachable_bytes.
struct Unreachable {
  uint64_t block_count = 0;
  double seconds = 0;
  std::optional<double> pause_seconds;  // empty for a scan at exit
  std::vector<HeapSite> sites;          // in live_at_end_bytes and live_at_end_count
};

// Every index in here has been checked.
struct Stacks {
  format::StackMode mode = format::StackMode::off;
  std::vector<Module> modules;
  std::vector<RawFrame> frames;
  std::vector<HeapSite> sites;
  bool may_lack_samples = false;           // records or blocks were lost
  std::optional<SiteHistories> histories;  // format 1 has none
  std::optional<Unreachable> unreachable;
  std::vector<MappingSite> mappings;
  std::vector<Lock> locks;
};

}  // namespace libstat
