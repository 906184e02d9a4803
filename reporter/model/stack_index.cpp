#include "reporter/model/stack_index.h"

#include <algorithm>

#include "reporter/model/arithmetic.h"

namespace libstat {
namespace {

// The kernel adds this to the name of a file that was removed or replaced while in use.
std::string without_deleted_suffix(std::string path) {
  const std::string_view suffix = " (deleted)";
  if (path.ends_with(suffix)) path.resize(path.size() - suffix.size());
  return path;
}

}  // namespace

StackIndex::StackIndex(const Image& image, Stacks& stacks) : ranges_(image.module_ranges) {
  for (const auto& [record, path] : image.modules) {
    // A Location has 16 bits for it.
    if (record.id > UINT16_MAX) continue;
    module_of_id_.resize(std::max<size_t>(module_of_id_.size(), record.id + 1));
    module_of_id_[record.id] = static_cast<uint32_t>(stacks.modules.size());
    stacks.modules.push_back({without_deleted_suffix(path),
                              {record.build_id, record.build_id + record.build_id_bytes},
                              known_count(record.file_bytes),
                              known_count(record.modified_unix_ns)});
  }
  std::vector<const RecordedFrames*> chains;
  chains.reserve(image.frames.size());
  size_t frame_count = 0;
  for (const RecordedFrames& chain : image.frames) {
    chains.push_back(&chain);
    frame_count += chain.locations.size();
  }
  stacks.frames.reserve(frame_count);
  runs_.reserve(chains.size());
  std::sort(chains.begin(), chains.end(),
            [](const auto* a, const auto* b) { return a->record.first_id < b->record.first_id; });
  for (const RecordedFrames* chain : chains) {
    StackId caller = stack(chain->record.caller_id);
    runs_.push_back({chain->record.first_id, chain->locations.size(), stacks.frames.size()});
    for (const format::Location& location : chain->locations) {
      stacks.frames.push_back({address(location), caller});
      caller = static_cast<uint32_t>(stacks.frames.size() - 1);
    }
  }
}

Address StackIndex::address(const format::Location& location) const {
  return {location.module_id < module_of_id_.size() ? module_of_id_[location.module_id] : std::nullopt,
          location.address};
}

StackId StackIndex::stack(uint64_t frame_id) const {
  auto run = std::partition_point(runs_.begin(), runs_.end(),
                                  [&](const IdRun& r) { return r.first_id <= frame_id; });
  if (run == runs_.begin()) return std::nullopt;
  --run;
  if (frame_id - run->first_id >= run->count) return std::nullopt;
  return static_cast<uint32_t>(run->first_index + frame_id - run->first_id);
}

std::optional<Address> StackIndex::run_time_address(uint64_t value) const {
  std::optional<Address> found;
  for (const format::ModuleRangeRecord& range : ranges_) {
    if (value < range.start || value >= range.end || range.module_id >= module_of_id_.size()) continue;
    const Address candidate{module_of_id_[range.module_id], value - range.bias};
    if (found && (found->module != candidate.module || found->value != candidate.value)) return std::nullopt;
    found = candidate;
  }
  return found;
}

}  // namespace libstat
