#include "shim/trace/records.h"

#include <algorithm>

#include "shim/folding/tenant.h"
#include "shim/platform/arena.h"
#include "shim/platform/kernel.h"
#include "shim/platform/per_image.h"
#include "shim/trace/file.h"

namespace libstat::trace {
namespace {

// Writing the zeros of a larger one would hold the hook up.
constexpr size_t kMaxExtentBytes = 128 << 10;
// What is mapped before a sandbox may forbid mapping more.
constexpr size_t kAheadBytes = 256 << 10;
// A full disk must not cost the program a failed write for every sample.
constexpr uint64_t kRetryNs = 10 * kMillisecond;

// The free part of an extent.
struct Room {
  char* next;
  char* end;
};

struct Appender {
  Room* room = nullptr;
  size_t written_bytes = 0;
  uint64_t retry_at_ns = 0;
};
LIBSTAT_PER_IMAGE constinit Appender appender;

Room* open_extent(size_t least_bytes, size_t wanted_bytes) {
  const Extent extent = folding::take_extent(least_bytes, wanted_bytes);
  auto* room = extent.header == nullptr ? nullptr : arena::make<Room>();
  if (room == nullptr) return nullptr;
  if (identity.image_id == 0) identity.image_id = fetch_add(header->process_count, 1) + 1;
  commit_extent(extent, identity.image_id);
  *room = {trailing<char>(*extent.header), reinterpret_cast<char*>(extent.header) + extent.bytes()};
  return room;
}

// Extents grow with the image's share, so that there are few of them and little of the last is empty.
Room* make_room(size_t bytes) {
  if (coarse_now_ns() < load(appender.retry_at_ns)) return nullptr;
  const size_t least = round_up(bytes + sizeof(format::ExtentHeader), format::kBlockBytes);
  const size_t wanted = round_up(std::min(bytes_written() / 2, kMaxExtentBytes), format::kBlockBytes);
  Room* room = open_extent(least, std::max(least, wanted));
  if (room == nullptr) store(appender.retry_at_ns, coarse_now_ns() + kRetryNs);
  return room;
}

// Storing the size claims the record, so a reader can step over it even if its writer gets no further.
// Whoever finds it claimed moves `next` on. Null if it does not fit.
format::RecordHeader* append(Room& room, size_t bytes) {
  for (;;) {
    char* const start = load(room.next);
    const auto left_bytes = static_cast<size_t>(room.end - start);
    if (bytes > left_bytes) return nullptr;
    auto* record = reinterpret_cast<format::RecordHeader*>(start);
    const bool is_ours = replace(record->size_bytes, 0, static_cast<uint32_t>(bytes));
    const size_t claimed_bytes = is_ours ? bytes : load(record->size_bytes);
    if (claimed_bytes == 0 || claimed_bytes > left_bytes || claimed_bytes % format::kRecordAlignment != 0)
      return nullptr;
    replace(room.next, start, start + claimed_bytes);
    if (is_ours) return record;
  }
}

// Makes the bytes from `offset` on a record of their own.
format::RecordHeader* split(format::RecordHeader* record, size_t bytes, size_t offset) {
  if (offset == 0) return record;
  auto* rest = reinterpret_cast<format::RecordHeader*>(reinterpret_cast<char*>(record) + offset);
  rest->size_bytes = static_cast<uint32_t>(bytes - offset);
  store(record->size_bytes, static_cast<uint32_t>(offset));
  return rest;
}

}  // namespace

bool begin_image(size_t first_extent_bytes) {
  identity.image_id = 0;
  appender.room = open_extent(first_extent_bytes, first_extent_bytes);
  auto* record = appender.room == nullptr ? nullptr : append(*appender.room, sizeof *process);
  if (record == nullptr) {
    fetch_add(header->lost_process_count, 1);
    return false;
  }
  process = reinterpret_cast<format::ProcessRecord*>(record);
  process->id = identity.image_id;
  return true;
}

format::RecordHeader* add_bytes(size_t bytes) {
  bytes = round_up(bytes, format::kRecordAlignment);
  Room* const known = load(appender.room);
  format::RecordHeader* record = known == nullptr ? nullptr : append(*known, bytes);
  if (Room* room = record == nullptr ? make_room(bytes) : nullptr; room != nullptr) {
    record = append(*room, bytes);
    // If another thread has opened one meanwhile, the rest of this one stays empty.
    replace(appender.room, known, room);
  }
  if (record == nullptr) {
    count_lost_record();
  } else {
    fetch_add(appender.written_bytes, bytes);
  }
  return record;
}

ThreadSlot* add_thread_slot() {
  constexpr size_t kRecordOffset = offsetof(ThreadSlot, record);
  constexpr size_t kBytes =
      kRecordOffset + sizeof(format::ThreadRecord) + alignof(ThreadSlot) - format::kRecordAlignment;
  ThreadSlot* slot = nullptr;
  if (format::RecordHeader* record = add_bytes(kBytes); record != nullptr) {
    const size_t padding_bytes = -address_of(record) % alignof(ThreadSlot);
    slot = reinterpret_cast<ThreadSlot*>(split(record, kBytes, padding_bytes));
    split(&slot->header, kBytes - padding_bytes, kRecordOffset);
  } else {
    // The thread must still retire the blocks that it frees, though nobody will read its counts.
    if ((slot = static_cast<ThreadSlot*>(map_table(sizeof *slot))) == nullptr) return nullptr;
    fetch_add(process->lost.threads, 1);
  }
  slot->seal = seal;
  return slot;
}

void map_ahead() {
  Room* const known = load(appender.room);
  if (static_cast<size_t>(known->end - load(known->next)) >= kAheadBytes / 2) return;
  if (Room* room = open_extent(kAheadBytes, kAheadBytes); room != nullptr)
    replace(appender.room, known, room);
}

size_t bytes_written() {
  return load(appender.written_bytes);
}

}  // namespace libstat::trace
