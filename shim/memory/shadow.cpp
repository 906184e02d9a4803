#include "shim/memory/shadow.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "shim/platform/pages.h"

namespace libstat::shadow {
namespace {

using format::kLeafCells;

// Far from where the kernel, Go, the JVM and mimalloc put things.
constexpr uintptr_t kFlatBase = 0x3000'0000'0000;
constexpr size_t kBranchLeaves = format::ShadowBranch::kLeafCount;
constexpr size_t kBranchCount = format::ShadowDirectory::kBranchCount;

// A bit for each leaf of a branch. They are only ever set.
class LeafBits {
 public:
  void set(size_t bit) { set_bits(words_[bit / 64], uint64_t{1} << bit % 64); }
  [[nodiscard]] bool has(size_t bit) const { return (load(words_[bit / 64]) >> bit % 64 & 1) != 0; }

  // Where the run of set bits that starts at `bit` ends.
  [[nodiscard]] size_t run_end(size_t bit) const {
    while (bit != kBranchLeaves) {
      const size_t width = 64 - bit % 64;
      const size_t ones = std::countr_one(load(words_[bit / 64]) >> bit % 64);
      bit += ones;
      if (ones < width) break;
    }
    return bit;
  }

  // Where the run of set bits that ends just before `bit` starts.
  [[nodiscard]] size_t run_start(size_t bit) const {
    while (bit != 0) {
      const size_t width = (bit - 1) % 64 + 1;
      const size_t ones = std::countl_one(load(words_[(bit - 1) / 64]) << (64 - width));
      bit -= ones;
      if (ones < width) break;
    }
    return bit;
  }

 private:
  uint64_t words_[kBranchLeaves / 64];
};

struct Branch : format::ShadowBranch {
  LeafBits flat;  // those that got the address that they asked for
};

// A fork keeps all of it, as it keeps the blocks.
uint32_t bridge_leaf_count;
LIBSTAT_BUFFER format::ShadowDirectory directory;

// Of two threads that race, the loser gives its memory back. Returns the winner's, or 0.
uintptr_t map_once(uint64_t& entry, size_t bytes, uintptr_t wanted_address) {
  void* const memory = map_sparse(bytes, wanted_address);
  if (memory != nullptr && !replace(entry, 0, address_of(memory))) unmap_table(memory, bytes);
  return load(entry);
}

Branch* branch_of(uintptr_t leaf) {
  const size_t number = leaf / kBranchLeaves;
  return number < kBranchCount ? reinterpret_cast<Branch*>(load(directory.branches[number])) : nullptr;
}

uint8_t* cells_of(uintptr_t leaf) {
  const Branch* branch = branch_of(leaf);
  return branch == nullptr ? nullptr : reinterpret_cast<uint8_t*>(load(branch->leaves[leaf % kBranchLeaves]));
}

[[gnu::noinline]] uint8_t* add_leaf(uintptr_t leaf) {
  const size_t number = leaf / kBranchLeaves;
  if (number >= kBranchCount) return nullptr;
  if (branch_of(leaf) == nullptr && map_once(directory.branches[number], sizeof(Branch), 0) == 0)
    return nullptr;
  Branch& branch = *branch_of(leaf);
  const size_t at = leaf % kBranchLeaves;
  const uintptr_t flat_address = kFlatBase + leaf * kLeafCells;
  const uintptr_t cells = map_once(branch.leaves[at], kLeafCells, joins_leaves ? flat_address : 0);
  if (cells == 0) return nullptr;
  // A huge page would make 64 MiB of heap's worth of cells resident at the first touch.
  Kernel::call(SYS_madvise, cells, kLeafCells, MADV_NOHUGEPAGE);
  if (cells == flat_address) branch.flat.set(at);
  return reinterpret_cast<uint8_t*>(cells);
}

struct Leaves {
  uintptr_t first, end;
};

// Those of its branch that lie in one piece with a leaf that is mapped.
Leaves joined_with(uintptr_t leaf) {
  const auto& flat = branch_of(leaf)->flat;
  const size_t at = leaf % kBranchLeaves;
  if (!flat.has(at)) return {leaf, leaf + 1};
  return {leaf - at + flat.run_start(at), leaf - at + flat.run_end(at)};
}

// A thread that keeps moving a window between near parts of the heap gets the leaves between them, one at a
// time, until a single window spans both. They take address space, but no memory.
constexpr uint32_t kMovesPerBridgeLeaf = 256;
[[gnu::noinline]] void bridge(const Leaves& from, const uint8_t* window_cells) {
  constexpr uintptr_t kMostGapLeaves = 64;
  constexpr uint32_t kMostBridgeLeaves = 256;
  if (!joins_leaves || load(memory_is_locked) || load(bridge_leaf_count) >= kMostBridgeLeaves) return;
  const uintptr_t window_leaf = (address_of(window_cells) - kFlatBase) / kLeafCells;
  if (cells_of(window_leaf) == nullptr) return;
  const Leaves to = joined_with(window_leaf);
  const bool is_above = to.first > from.first;
  const uintptr_t gap_leaves = is_above ? to.first - from.end : from.first - to.end;
  const uintptr_t next = is_above ? from.end : from.first - 1;
  if (gap_leaves > kMostGapLeaves || cells_of(next) != nullptr) return;
  rlimit space{};
  if (Kernel::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &space) != 0 || space.rlim_cur != RLIM_INFINITY)
    return;
  fetch_add(bridge_leaf_count, 1);
  add_leaf(next);
}

}  // namespace

uint8_t* find(uintptr_t index, bool create) {
  uint8_t* cells = cells_of(index / kLeafCells);
  if (cells == nullptr && create) cells = add_leaf(index / kLeafCells);
  return cells == nullptr ? nullptr : cells + index % kLeafCells;
}

uintptr_t directory_address() {
  return address_of(&directory);
}

bool move_window(Thread& thread, WindowKind kind, const void* address) {
  const uintptr_t leaf = (address_of(address) >> cell_shift(kind)) / kLeafCells;
  if (cells_of(leaf) == nullptr) return false;
  const Leaves leaves = joined_with(leaf);
  if (++thread.shadow.window_moves % kMovesPerBridgeLeaf == 0) bridge(leaves, local.windows[kind]);
  // Cell 0 stays outside, so that a null pointer never hits.
  const uintptr_t skipped = leaves.first == 0 ? 1 : 0;
  store(thread.shadow.window_cells[kind], 0);
  keep_order();
  local.counters = &thread.record->heap;
  local.windows[kind] = cells_of(leaves.first) + skipped;
  thread.slot->window_starts[kind] =
      leaves.first * kLeafCells + skipped + (address_of(&thread) >> cell_shift(kind));
  thread.shadow.aimed_cells[kind] =
      (leaves.end - leaves.first) * kLeafCells - skipped - (format::kMaxBlockCells - 1);
  store(thread.shadow.window_cells[kind], thread.shadow.aimed_cells[kind]);
  return true;
}

}  // namespace libstat::shadow
