#include "shim/trace/records.h"

#include <algorithm>
#include <optional>

#include "shim/platform/lock.h"
#include "shim/platform/pages.h"
#include "shim/platform/signals.h"
#include "shim/trace/file.h"

namespace libstat::trace {
namespace {

constexpr size_t kMaxExtentBytes = 4 << 20;
constexpr size_t kAheadBytes = 256 << 10;

constinit Lock records_lock;
uint32_t image_id;
char* next_record;
size_t room_bytes;
size_t written_bytes;
uint64_t retry_at_ns;

bool open_extent(size_t bytes) {
  format::ExtentHeader* extent = add_extent(bytes);
  if (extent == nullptr) return false;
  if (image_id == 0) image_id = fetch_add(header->process_count, 1) + 1;
  extent->process_id = image_id;
  extent->size_bytes = bytes;
  store(extent->magic, format::kExtentMagic);
  next_record = trailing<char>(*extent);
  room_bytes = bytes - sizeof *extent;
  return true;
}

// Extents grow with the image's share, so that there are few of them and little of the last is empty.
bool make_room(size_t bytes) {
  // A full disk must not cost the program a failed write for every sample.
  if (retry_at_ns != 0 && coarse_now_ns() < retry_at_ns) return false;
  const size_t least = round_up(bytes + sizeof(format::ExtentHeader), format::kBlockBytes);
  const size_t wanted = round_up(std::min(written_bytes / 2, kMaxExtentBytes), format::kBlockBytes);
  if ((wanted > least && open_extent(wanted)) || open_extent(least)) return true;
  retry_at_ns = coarse_now_ns() + 100 * kMillisecond;
  return false;
}

format::RecordHeader* append(size_t bytes) {
  auto* record = reinterpret_cast<format::RecordHeader*>(next_record);
  store(record->size_bytes, static_cast<uint32_t>(bytes));
  next_record += bytes;
  room_bytes -= bytes;
  written_bytes += bytes;
  return record;
}

}  // namespace

bool begin_image(size_t first_extent_bytes) {
  records_lock.reset_and_tell_if_held();
  process = nullptr;
  image_id = 0;
  written_bytes = retry_at_ns = 0;
  if (!open_extent(first_extent_bytes)) {
    fetch_add(header->lost_process_count, 1);
    return false;
  }
  process = add<format::ProcessRecord>();
  process->id = image_id;
  return true;
}

format::RecordHeader* add_bytes(size_t bytes, size_t alignment) {
  bytes = round_up(bytes, format::kRecordAlignment);
  const size_t most_bytes = bytes + alignment - format::kRecordAlignment;
  // Growing the file is slow, and a handler that came meanwhile would lose its record.
  std::optional<SignalsBlocked> blocked;
  if (most_bytes > load(room_bytes) && load(retry_at_ns) == 0) blocked.emplace();
  const Holding holding(records_lock);
  if (!holding || (most_bytes > room_bytes && !make_room(most_bytes))) {
    count_lost_record();
    return nullptr;
  }
  // A record that is never published fills the gap.
  if (const size_t gap_bytes = -address_of(next_record) % alignment; gap_bytes != 0) append(gap_bytes);
  return append(bytes);
}

ThreadSlot* add_thread_slot() {
  auto* slot = reinterpret_cast<ThreadSlot*>(add_bytes(sizeof(ThreadSlot), alignof(ThreadSlot)));
  if (slot == nullptr) {
    if ((slot = static_cast<ThreadSlot*>(map_table(sizeof *slot))) == nullptr) return nullptr;
    fetch_add(process->lost.threads, 1);
  }
  slot->seal = seal;
  slot->record.header.size_bytes = sizeof *slot - offsetof(ThreadSlot, record);
  store(slot->header.size_bytes, offsetof(ThreadSlot, record));
  return slot;
}

void prepare_for_restriction(bool map_ahead) {
  const Holding holding(records_lock);
  if (!holding) return;
  keep_reserve();
  if (map_ahead && room_bytes < kAheadBytes / 2) open_extent(kAheadBytes);
}

size_t bytes_written() {
  return load(written_bytes);
}

}  // namespace libstat::trace
