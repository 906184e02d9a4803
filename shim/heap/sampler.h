// Chooses the allocations that get a stack, and the moments at which a thread looks at the clock.
//
// Each allocation is a sample with probability 1/weight, where the weight is about gap/size. It is the same
// for a whole size class, so the calls until the next sample follow a geometric law, and the hot path just
// counts them off. That law has no memory, so a countdown may be cut short or drawn again at any time
// without bias. It is cut short at a heartbeat, which keeps the timeline and the call timer going.
#pragma once

#include "shim/heap/gap.h"
#include "shim/platform/flat_map.h"
#include "shim/trace/thread.h"

namespace libstat::sampler {

// A large block that raises the peak by more than this always gets a stack.
inline constexpr int64_t kMajorGrowthBytes = format::kLargeBytes / 2;

void start_thread(Thread& thread);

inline uint64_t next_random(Thread& thread) {
  return hash_with(0, thread.sampling.random += 0x9e37'79b9'7f4a'7c15);
}

inline uint32_t random_below(Thread& thread, uint32_t limit) {
  return static_cast<uint32_t>((next_random(thread) >> 32) * limit >> 32);
}

struct Beat {
  uint32_t call_count;  // of the class, since its last beat
  uint32_t weight;      // 0 unless this call is a sample
};
// The class's countdown has run out: settles its counts and starts the next.
Beat next_beat(Thread& thread, size_t size_class, uint64_t now_ns);

// A large block has no countdown: it is counted at once, and draws for itself.
inline void tally_large(Thread& thread, size_t bytes) {
  thread.record->heap.sizes.add_large(bytes);
  thread.sampling.settled_count++;
}

// Each gives the block's weight, which is 0 unless it is a sample.
uint32_t draw_by(uint64_t random, size_t bytes);
[[gnu::always_inline]] inline uint32_t draw(Thread& thread, size_t bytes) {
  const uint64_t random = next_random(thread);
  // The weight is over half of gap/bytes, which settles most draws without a division.
  const auto point = static_cast<uint64_t>(static_cast<__uint128_t>(random) * load(gap::large_bytes) >> 64);
  return point / 4 > bytes ? 0 : draw_by(random, bytes);
}
// Favours those that raise the peak, and rare sizes.
uint32_t draw_large(Thread& thread, size_t bytes, int64_t growth_bytes, uint64_t now_ns);

void heap_has_grown(Thread& thread, uint64_t now_ns);

}  // namespace libstat::sampler
