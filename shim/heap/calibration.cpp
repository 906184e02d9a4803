#include "shim/heap/calibration.h"

#include <algorithm>
#include <functional>

#include "shim/heap/hot_path.h"
#include "shim/platform/critical_section.h"
#include "shim/timeline/usage.h"

namespace libstat {
namespace {

constexpr size_t kBlockCount = 64;
constexpr size_t kRounds = 8;
size_t block_bytes;

struct alignas(32) Chunk {
  uint64_t previous, header;
  char bytes[16];
};

struct Scratch {
  Thread thread;
  trace::ThreadSlot slot;
  uint8_t cells[(kBlockCount + 1) * sizeof(Chunk) >> format::SizedWord::kCellShift];
};
LIBSTAT_BUFFER Scratch scratch;
LIBSTAT_BUFFER Chunk chunks[kBlockCount];

template <bool kChunks>
[[gnu::noinline]] void count_one(void* address, size_t bytes) {
  kChunks ? count_chunk(address, bytes) : count_learned(address, bytes);
}

template <bool kChunks>
[[gnu::noinline]] void release_one(const void* address) {
  Block block;
  format::HeapCounters& counters = *local.counters;
  if (kChunks ? retire_chunk(counters, address, block, kAnySize)
              : retire_sized(counters, address, block, kAnySize))
    count_free_call(counters);
}

template <bool kChunks>
uint64_t time_calls() {
  std::ranges::fill(local.windows, &scratch.cells[0]);
  std::ranges::fill(scratch.slot.window_starts,
                    (address_of(chunks) + address_of(&scratch.thread)) >> allocator.cell_shift());
  const uint64_t start_ns = now_ns();
  for (size_t round = 0; round < kRounds; round++) {
    for (Chunk& chunk : chunks) count_one<kChunks>(chunk.bytes, load(block_bytes));
    for (const Chunk& chunk : chunks) release_one<kChunks>(chunk.bytes);
  }
  return now_ns() - start_ns;
}

}  // namespace

void calibrate_when_busy(const Thread& thread) {
  if (thread.timing.calls_per_burst < 64 || load(counting_picoseconds) != 0 ||
      !replace(counting_picoseconds, 0, 1))
    return;
  // Room enough that no call leaves the hot path.
  constexpr int64_t kPlenty = int64_t{1} << 50;
  scratch.thread.record = &scratch.slot.record;
  scratch.thread.batch.threshold_bytes = 2 * kPlenty;
  scratch.slot.record.heap.balance.room = scratch.slot.record.heap.frees.room = kPlenty;
  std::ranges::fill(scratch.slot.record.heap.sizes.pending, -kPlenty);

  std::ranges::fill(scratch.thread.shadow.window_cells, sizeof scratch.cells);
  const bool has_chunks = allocator.encoding == format::ShadowEncoding::chunks;
  // An unlearned size would leave the hot path.
  const auto* learned =
      std::ranges::find_if(learned_words, [](format::SizedWord word) { return bool{word}; });
  if (!has_chunks && learned == std::end(learned_words)) return;
  block_bytes = has_chunks ? 24 : learned - learned_words;

  for (Chunk& chunk : chunks) chunk.header = sizeof chunk;
  uint64_t least_ns = UINT64_MAX;
  // A signal handler would count into the scratch record.
  const auto time_scratch_thread = [&] {
    const Local real = local;
    local.thread = &scratch.thread;
    local.counters = &scratch.slot.record.heap;
    for (int tries = 0; tries < 3; tries++)
      least_ns = std::min(least_ns, has_chunks ? time_calls<true>() : time_calls<false>());
    local = real;
  };
  if (!critical_section(time_scratch_thread)) return;
  store(counting_picoseconds, std::max<uint64_t>(1, least_ns * 1000 / (2 * kRounds * kBlockCount)));
}

}  // namespace libstat
