#include "shim/memory/mappings.h"

#include <algorithm>
#include <cstring>

#include "shim/platform/flat_map.h"
#include "shim/platform/lock.h"
#include "shim/trace/records.h"

namespace libstat::mappings {
namespace {

// A collector may map memory while it has stopped the lock's holder.
constexpr uint64_t kPatienceNs = 100 * kMillisecond;
// Asking which pages of a larger range are resident would stall the program.
constexpr size_t kMaxMeasuredBytes = size_t{1} << 40;

struct Range {
  uintptr_t start, end;
  Owner owner;
};

constinit Lock mappings_lock;
// Highest first: the kernel hands out falling addresses, so most are added at the end.
Range* ranges;
size_t range_count, range_capacity;
bool has_reserved;
size_t program_bytes, most_program_bytes;
FlatMap<format::MappingSiteRecord*> mapping_sites;  // by frame id + 1

bool make_room_for_two() {
  if (range_count + 2 <= range_capacity) return true;
  const size_t capacity = std::max<size_t>(128, range_capacity * 2);
  auto* larger = static_cast<Range*>(map_table(capacity * sizeof(Range)));
  if (larger == nullptr) return false;
  std::copy_n(ranges, range_count, larger);
  unmap_table(ranges, range_capacity * sizeof(Range));
  ranges = larger;
  range_capacity = capacity;
  return true;
}

// The first range that starts below `address`.
Range* first_below(uintptr_t address) {
  return std::partition_point(ranges, ranges + range_count,
                              [&](const Range& range) { return range.start >= address; });
}

size_t bytes_of_program(std::span<const Range> some) {
  size_t bytes = 0;
  for (const Range& range : some)
    bytes += range.owner.is_allocator || range.owner.is_reserved ? 0 : range.end - range.start;
  return bytes;
}

void overwrite(uintptr_t start, uintptr_t end, const std::optional<Owner>& owner) {
  if (!make_room_for_two()) return trace::count_lost_record();
  // Take in the ranges that merely touch, so that like neighbours merge.
  Range* const first = first_below(end + 1);
  Range* last = first;
  while (last != ranges + range_count && last->end >= start) last++;

  Range pieces[3];
  size_t count = 0;
  const auto add_piece = [&](const Range& piece) {
    if (count > 0 && pieces[count - 1].start == piece.end && pieces[count - 1].owner == piece.owner) {
      pieces[count - 1].start = piece.start;
    } else {
      pieces[count++] = piece;
    }
  };
  if (first != last && first->end > end) add_piece({end, first->end, first->owner});
  if (owner) add_piece({start, end, *owner});
  if (first != last && last[-1].start < start) add_piece({last[-1].start, start, last[-1].owner});

  program_bytes += bytes_of_program({pieces, count}) - bytes_of_program({first, last});
  most_program_bytes = std::max(most_program_bytes, program_bytes);
  const size_t tail = ranges + range_count - last;
  std::memmove(static_cast<void*>(first + count), last, tail * sizeof(Range));
  std::copy_n(pieces, count, first);
  range_count = first - ranges + count + tail;
}

template <class Change>
void change_range(uintptr_t start, size_t bytes, Change change) {
  const uintptr_t end = start + round_up(bytes, page_bytes());
  if (end <= start || start % page_bytes() != 0) return;
  const Holding holding(mappings_lock, kPatienceNs);
  if (holding) return change(end);
  trace::count_lost_record();
}

}  // namespace

format::MappingSiteRecord* count_call(uint32_t frame_id, size_t bytes) {
  const Holding holding(mappings_lock, kPatienceNs);
  format::MappingSiteRecord** slot = holding ? mapping_sites.find_or_add(uint64_t{frame_id} + 1) : nullptr;
  if (slot == nullptr) return nullptr;
  if (*slot == nullptr) {
    if ((*slot = trace::add<format::MappingSiteRecord>()) == nullptr) return nullptr;
    (*slot)->frame_id = frame_id;
    trace::commit(**slot);
  }
  (*slot)->call_count++;
  (*slot)->total_bytes += bytes;
  return *slot;
}

bool would_reach_new_high(size_t bytes) {
  return load(program_bytes) + bytes > load(most_program_bytes);
}

void assign(uintptr_t start, size_t bytes, const Owner& owner) {
  change_range(start, bytes, [&](uintptr_t end) {
    has_reserved |= owner.is_reserved;
    overwrite(start, end, owner);
  });
}

std::optional<Owner> remove(uintptr_t start, size_t bytes) {
  std::optional<Owner> owner;
  if (load(range_count) == 0) return owner;
  change_range(start, bytes, [&](uintptr_t end) {
    const Range* holder = first_below(start + 1);
    if (holder != ranges + range_count && holder->end > start) owner = holder->owner;
    overwrite(start, end, std::nullopt);
  });
  return owner;
}

void make_accessible(uintptr_t start, size_t bytes) {
  if (!load(has_reserved)) return;
  change_range(start, bytes, [&](uintptr_t end) {
    while (end > start) {
      const Range* found = first_below(end);
      if (found == ranges + range_count || found->end <= start) return;
      Range range = *found;
      if (range.owner.is_reserved) {
        range.owner.is_reserved = false;
        overwrite(std::max(start, range.start), std::min(end, range.end), range.owner);
      }
      end = range.start;
    }
  });
}

std::optional<Resident> measure(bool update_sites) {
  const Holding holding(mappings_lock, 5 * kMillisecond);
  if (!holding) return std::nullopt;
  for (const auto& slot : mapping_sites.slots()) {
    if (update_sites && slot.key != 0 && slot.value != nullptr)
      slot.value->mapped_bytes = slot.value->resident_bytes = 0;
  }
  Resident total;
  for (const Range& range : std::span(ranges, range_count)) {
    if (range.owner.is_reserved) continue;
    if (range.end - range.start > kMaxMeasuredBytes) return std::nullopt;
    const int64_t resident = resident_bytes(range.start, range.end);
    // It was unmapped by a call that we do not see, as glibc unmaps its arenas.
    if (resident == -ENOMEM) continue;
    if (resident < 0) return std::nullopt;
    (range.owner.backing == Backing::shared_map ? total.shared_bytes
     : range.owner.is_allocator                 ? total.allocator_bytes
                                                : total.private_bytes) += resident;
    if (range.owner.backing == Backing::program_break) total.break_bytes += resident;
    if (update_sites && range.owner.site != nullptr) {
      range.owner.site->mapped_bytes += range.end - range.start;
      range.owner.site->resident_bytes += resident;
    }
  }
  return total;
}

void reset_after_fork() {
  const bool consistent = !mappings_lock.reset_and_tell_if_held();
  mapping_sites.clear(consistent);
  if (!consistent) range_count = range_capacity = program_bytes = 0;
  // The sites are the parent's records.
  for (Range& range : std::span(ranges, range_count)) range.owner.site = nullptr;
}

}  // namespace libstat::mappings
