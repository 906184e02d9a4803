// The call stacks of one process and what was counted against them, before any symbol is looked up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reporter/model/estimate.h"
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

// The sites of a process add up to no more than its exact totals.
struct HeapSite {
  StackId stack;
  uint64_t sample_count = 0;
  Estimate allocated_bytes{}, allocation_count{}, live_at_peak_bytes{}, live_at_end_bytes{};
  Estimate slop_bytes{}, short_lived_count{};
  Estimate live_at_end_count{};
};

struct MappingSite {
  StackId stack;
  uint64_t call_count = 0;
  uint64_t total_bytes = 0;
  // At the sample with the highest RSS.
  uint64_t mapped_bytes = 0;
  uint64_t resident_bytes = 0;
};

// Waits still in progress are included.
struct Lock {
  format::SyncKind kind{};
  std::optional<uint64_t> address;  // empty for the sum of those past the shim's limit
  Address location;
  StackId stack;
  uint64_t wait_count = 0;
  double wait_seconds = 0;
  double max_wait_seconds = 0;
  bool contended = false;  // threads competed for it, as opposed to waiting for work
};

// Every index in here has been checked.
struct Stacks {
  format::StackMode mode = format::StackMode::off;
  std::vector<Module> modules;
  std::vector<RawFrame> frames;
  std::vector<HeapSite> sites;
  std::vector<MappingSite> mappings;
  std::vector<Lock> locks;
};

}  // namespace libstat
