#include "reporter/scan/glibc_heap.h"

#include <set>

#include "shim/format/shadow.h"

namespace libstat::scan {
namespace {

// struct malloc_state in glibc's malloc/malloc.c: 10 fast bins, top, last_remainder, 127 bins of two words,
// the map of bins, and the next arena. Offsets are from the last bin, which is never used.
constexpr uint64_t kBinBytes = 2 * kWordBytes;
constexpr uint64_t kListsBeforeLastBin = 12 * kWordBytes + 126 * kBinBytes;
constexpr uint64_t kNextArenaAfterLastBin = kBinBytes + 16;
constexpr uint64_t kMaxBytesBeforeLists = 16, kArenaBytesFromLink = 5 * kWordBytes;

// "malloc_chunk details", in the same file.
constexpr uint64_t kChunkAlignment = 16, kSmallestPageBytes = 4096;
constexpr uint64_t kPreviousInUse = 1, kIsMapped = 2;

// struct heap_info in malloc/arena.c, which starts each of a thread arena's heaps.
struct HeapInfo {
  uint64_t arena, previous_heap, bytes, accessible_bytes;
};
constexpr uint64_t kHeapAlignment = 64 << 20;

// The address of the main arena's last bin, or 0. An empty bin points to itself, as if it were a chunk.
uint64_t find_last_bin(const Snapshot& snapshot) {
  uint64_t last = 0;
  for (const Mapping& mapping : snapshot.mappings) {
    if (!mapping.is_writable || !mapping.is_of_glibc()) continue;
    snapshot.memory.for_each_word(mapping.range, [&](uint64_t address, uint64_t word) {
      if (word == address - kChunkHeaderBytes && snapshot.memory.read(address + kWordBytes) == word)
        last = address;
    });
    if (last != 0) break;
  }
  return last;
}

struct Arenas {
  std::set<uint64_t> addresses;
  uint64_t bytes_each = 0;
};

// The arenas form a ring. The offset of the link differs between releases, and only one closes the ring.
Arenas find_arenas(const MemoryCopy& memory, uint64_t last_bin) {
  if (last_bin == 0) return {};
  const uint64_t main_link = last_bin + kNextArenaAfterLastBin;
  for (uint64_t main_arena = last_bin - kListsBeforeLastBin - kMaxBytesBeforeLists; main_arena < last_bin;
       main_arena += kWordBytes) {
    const uint64_t link_offset = main_link - main_arena;
    std::set<uint64_t> ring;
    uint64_t arena = memory.read(main_link);
    while (arena != 0 && ring.insert(arena).second) arena = memory.read(arena + link_offset);
    if (arena != 0 && ring.contains(main_arena)) return {ring, link_offset + kArenaBytesFromLink};
  }
  return {};
}

void add_thread_heaps(const Snapshot& snapshot, const Arenas& arenas, GlibcHeap& heap) {
  for (const Range& pages : snapshot.pages) {
    for (uint64_t start = round_up(pages.start, kHeapAlignment); start < pages.end; start += kHeapAlignment) {
      const auto info = snapshot.memory.read<HeapInfo>(start);
      if (!arenas.addresses.contains(info.arena) || info.accessible_bytes > kHeapAlignment) continue;
      heap.heaps.push_back({start, start + info.accessible_bytes});
      // The arena follows the heap_info of its first heap.
      const uint64_t preamble =
          info.arena % kHeapAlignment + (info.previous_heap == 0 ? arenas.bytes_each : 0);
      heap.first_blocks.push_back(round_up(start + preamble + kChunkHeaderBytes, kChunkAlignment));
    }
  }
}

}  // namespace

GlibcHeap find_glibc_heap(const Snapshot& snapshot) {
  GlibcHeap heap;
  for (const Mapping& mapping : snapshot.mappings) {
    if (mapping.name == "[heap]") heap.heaps.push_back(mapping.range);
  }
  if (!heap.heaps.empty()) heap.first_blocks.push_back(heap.heaps[0].start + kChunkHeaderBytes);
  const uint64_t last_bin = find_last_bin(snapshot);
  if (const Arenas arenas = find_arenas(snapshot.memory, last_bin); !arenas.addresses.empty()) {
    heap.free_lists = {last_bin - kListsBeforeLastBin, last_bin + kBinBytes};
    add_thread_heaps(snapshot, arenas, heap);
  }
  std::ranges::sort(heap.first_blocks);
  return heap;
}

uint64_t ChunkWalker::chunk_bytes(uint64_t block) const {
  const uint64_t bytes = header_of(block) & ~format::kChunkFlags;
  return bytes % kChunkAlignment == 0 && bytes >= kChunkAlignment && bytes < block ? bytes : 0;
}

uint64_t ChunkWalker::usable_bytes(uint64_t block) const {
  const uint64_t overhead = (header_of(block) & kIsMapped) != 0 ? kChunkHeaderBytes : kWordBytes;
  return std::max(chunk_bytes(block), overhead) - overhead;
}

bool ChunkWalker::seems_in_use(uint64_t block) const {
  const uint64_t bytes = chunk_bytes(block);
  if (bytes <= kChunkAlignment) return false;
  if ((header_of(block) & kIsMapped) != 0)
    return (block - kChunkHeaderBytes + bytes) % kSmallestPageBytes == 0;
  return (header_of(block + bytes) & kPreviousInUse) != 0;
}

std::optional<uint64_t> ChunkWalker::block_in_cell(uint64_t cell_start) {
  const uint64_t middle = cell_start + kChunkAlignment;
  for (; !first_blocks_.empty() && first_blocks_[0] <= middle; first_blocks_ = first_blocks_.subspan(1))
    place_ = first_blocks_[0];
  while (place_ != 0 && place_ < cell_start) {
    const uint64_t bytes = chunk_bytes(place_);
    place_ = bytes == 0 ? 0 : place_ + bytes;
  }
  if (place_ == cell_start || place_ == middle) return place_;
  // A mapped chunk is on no chain, and a thread may have stopped in the middle of a split.
  const bool is_at_start = seems_in_use(cell_start);
  if (is_at_start == seems_in_use(middle)) return std::nullopt;
  return place_ = is_at_start ? cell_start : middle;
}

}  // namespace libstat::scan
