#include "shim/memory/shadow.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>

#include "shim/platform/lock.h"
#include "shim/platform/pages.h"

namespace libstat::shadow {
namespace {

// Far from where the kernel, Go, the JVM and mimalloc put things.
constexpr uintptr_t kFlatBase = 0x3000'0000'0000;
constexpr size_t kBranchLeaves = 8192;
constexpr size_t kBranchCount = (kFirstExtraCell + kExtraCells) / kLeafCells / kBranchLeaves;

constexpr uint32_t kMovesPerBridgeLeaf = 256;

struct Leaf {
  int8_t* cells;
  // The leaves of this branch that lie in one piece with it. The range only widens.
  uint16_t first, last;
  uint32_t older;  // 1 + the number of the leaf that was mapped before it
};

LIBSTAT_BUFFER Leaf* branches[kBranchCount];
uint32_t newest_leaf;
constinit Lock leaves_lock;

bool are_joined(const Leaf& left, const Leaf& right) {
  return left.cells != nullptr && address_of(left.cells) + kLeafCells == address_of(right.cells);
}

[[gnu::noinline]] Leaf* add_leaf(uintptr_t number) {
  const Holding holding(leaves_lock);
  if (!holding) return nullptr;
  Leaf*& branch = branches[number / kBranchLeaves];
  if (branch == nullptr) store(branch, static_cast<Leaf*>(map_sparse(kBranchLeaves * sizeof(Leaf))));
  if (branch == nullptr) return nullptr;
  const size_t at = number % kBranchLeaves;
  Leaf& leaf = branch[at];
  if (leaf.cells != nullptr) return &leaf;

  auto* cells =
      static_cast<int8_t*>(map_sparse(kLeafCells, joins_leaves ? kFlatBase + number * kLeafCells : 0));
  if (cells == nullptr) return nullptr;
  // A huge page would make 64 MiB of heap's worth of cells resident at the first touch.
  Kernel::call(SYS_madvise, cells, kLeafCells, MADV_NOHUGEPAGE);
  leaf.first = leaf.last = static_cast<uint16_t>(at);
  leaf.older = newest_leaf;
  store(leaf.cells, cells);
  store(newest_leaf, static_cast<uint32_t>(number + 1));

  const uint16_t first = at > 0 && are_joined(branch[at - 1], leaf) ? branch[at - 1].first : leaf.first;
  const uint16_t last =
      at + 1 < kBranchLeaves && are_joined(leaf, branch[at + 1]) ? branch[at + 1].last : leaf.last;
  for (size_t i = first; i <= last; i++) {
    store(branch[i].first, first);
    store(branch[i].last, last);
  }
  return &leaf;
}

Leaf* find_leaf(uintptr_t number, bool create) {
  if (number >= kBranchCount * kBranchLeaves) return nullptr;
  Leaf* branch = load(branches[number / kBranchLeaves]);
  if (branch != nullptr && load(branch[number % kBranchLeaves].cells) != nullptr)
    return &branch[number % kBranchLeaves];
  return create ? add_leaf(number) : nullptr;
}

// A thread that keeps moving a window between near parts of the heap gets the leaves between them, one at a
// time, until a single window spans both. They take address space, but no memory.
[[gnu::noinline]] void bridge_towards(uintptr_t number, uintptr_t window_number) {
  constexpr uintptr_t kMostGapLeaves = 64;
  constexpr uint32_t kMostBridgeLeaves = 256;
  static uint32_t bridge_count;
  const Leaf* leaf = find_leaf(window_number, false);
  if (!joins_leaves || leaf == nullptr || load(bridge_count) >= kMostBridgeLeaves) return;
  const uintptr_t branch_start = window_number / kBranchLeaves * kBranchLeaves;
  const uintptr_t first = branch_start + load(leaf->first);
  const uintptr_t last = branch_start + load(leaf->last);
  const bool is_above = number > last;
  const uintptr_t next = is_above ? last + 1 : first - 1;
  if ((is_above ? number - next : next - number) > kMostGapLeaves || find_leaf(next, false) != nullptr)
    return;
  rlimit space{};
  if (Kernel::call(SYS_prlimit64, 0, RLIMIT_AS, nullptr, &space) != 0 || space.rlim_cur != RLIM_INFINITY)
    return;
  fetch_add(bridge_count, 1);
  find_leaf(next, true);
}

}  // namespace

int8_t* find(uintptr_t index, bool create) {
  const Leaf* leaf = find_leaf(index >> kLeafShift, create);
  return leaf == nullptr ? nullptr : leaf->cells + index % kLeafCells;
}

bool aim(WindowKind kind, uintptr_t index, bool create) {
  const uintptr_t number = index >> kLeafShift;
  const Leaf* leaf = find_leaf(number, create);
  if (leaf == nullptr) return false;
  Window& window = local.windows[kind];
  if (++local.thread->shadow.window_moves % kMovesPerBridgeLeaf == 0)
    bridge_towards(number, window.first_cell >> kLeafShift);
  const uintptr_t before = number % kBranchLeaves - load(leaf->first);
  const uintptr_t after = load(leaf->last) - number % kBranchLeaves;
  // Cell 0 stays outside, so that a null pointer never hits.
  const uintptr_t skipped = number == before ? 1 : 0;
  uintptr_t& cell_count = local.thread->shadow.window_cells[kind];
  cell_count = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  window.first_cell = (number - before) * kLeafCells + skipped;
  window.cells = leaf->cells - before * kLeafCells + skipped;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  cell_count = (before + 1 + after) * kLeafCells - 3 - skipped;
  return index - window.first_cell < cell_count;
}

void reset_after_fork() {
  leaves_lock.reset_and_tell_if_held();
}

}  // namespace libstat::shadow
