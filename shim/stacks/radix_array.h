// A sparse array that gets its memory a leaf at a time. It is lock-free, and its items never move.
#pragma once

#include "shim/format/blocks.h"
#include "shim/platform/arena.h"
#include "shim/platform/atomic.h"

namespace libstat {

// Null if there is no memory. If two threads race, the loser's node stays unused.
[[gnu::noinline]] inline void* add_radix_node(void*& link, size_t bytes) {
  if (void* fresh = arena::allocate(bytes); fresh != nullptr) replace(link, nullptr, fresh);
  return load(link);
}

// Null if the item's leaf is missing, and cannot or should not be added. New items are zeroed.
template <class Item, class Shape>
[[gnu::always_inline]] inline Item* find_in_radix_array(void*& root, uint64_t index, bool create) {
  const auto follow = [create](void*& link, size_t bytes) {
    void* node = load(link);
    return node == nullptr && create ? add_radix_node(link, bytes) : node;
  };
  void** link = &root;
#pragma GCC unroll 4
  for (unsigned level = 0; level < Shape::kBranchLevels; level++) {
    auto* branch = static_cast<void**>(follow(*link, sizeof(void*) << Shape::kBranchBits));
    if (branch == nullptr) return nullptr;
    link = &branch[Shape::branch_slot(index, level)];
  }
  auto* leaf = static_cast<Item*>(follow(*link, sizeof(Item) << Shape::kLeafBits));
  return leaf == nullptr ? nullptr : &leaf[Shape::leaf_slot(index)];
}

// Items by ids that count up from 1.
template <class Item>
class IdTable {
 public:
  static constexpr uint32_t kMaxId = 8'000'000;

  // The first of `count` new ids in a row. 0 if the table is full, or there is no memory.
  uint32_t add(uint32_t count) {
    if (load(count_) + count > kMaxId) return 0;
    const uint32_t first = fetch_add(count_, count) + 1;
    for (uint32_t id = first; id < first + count; id++) {
      if (find_in_radix_array<Item, Shape>(root_, id, true) == nullptr) return 0;
    }
    return first;
  }

  // For an id that add() gave.
  Item& operator[](uint32_t id) { return *find_in_radix_array<Item, Shape>(root_, id, false); }
  [[nodiscard]] uint32_t size() const { return load(count_); }

 private:
  using Shape = format::RadixShape<7, 2>;

  void* root_ = nullptr;
  uint32_t count_ = 0;
};

}  // namespace libstat
