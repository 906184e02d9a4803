// A hash table in the shim's own memory. The standard ones need libstdc++ and throw.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "shim/platform/hash.h"
#include "shim/platform/pages.h"

namespace libstat {

// Key 0 marks an empty slot. A pointer to a value lasts until the next change.
template <class Value>
class FlatMap {
 public:
  struct Slot {
    uint64_t key;
    Value value;
  };

  Value* find(uint64_t key) {
    if (size_ == 0) return nullptr;
    Slot& slot = probe(key);
    return slot.key == 0 ? nullptr : &slot.value;
  }

  // Tries the slot `hint` first, and leaves the key's slot there. A right guess need not wait for the hash.
  Value* find_from(uint16_t& hint, uint64_t key) {
    if (hint < capacity_ && slots_[hint].key == key) [[likely]]
      return &slots_[hint].value;
    if (size_ == 0) return nullptr;
    Slot& slot = probe(key);
    hint = static_cast<uint16_t>(&slot - slots_);
    return slot.key == 0 ? nullptr : &slot.value;
  }

  void prefetch(uint64_t key) const {
    if (size_ != 0) __builtin_prefetch(slots_ + home(key));
  }

  // A new value is zeroed. Null if there is no memory.
  Value* find_or_add(uint64_t key) {
    if (size_ * 8 >= capacity_ * 5 && !grow()) return find(key);
    Slot& slot = probe(key);
    if (slot.key == 0) {
      slot = {key, {}};
      size_++;
    }
    return &slot.value;
  }

  bool take(uint64_t key, Value& value) {
    if (size_ == 0) return false;
    Slot* hole = &probe(key);
    if (hole->key == 0) return false;
    value = hole->value;
    // Pull back each later entry whose probe would otherwise stop at the hole.
    const size_t mask = capacity_ - 1;
    for (size_t at = (hole - slots_ + 1) & mask; slots_[at].key != 0; at = (at + 1) & mask) {
      if (((at - home(slots_[at].key)) & mask) < ((at - (hole - slots_)) & mask)) continue;
      *hole = slots_[at];
      hole = slots_ + at;
    }
    hole->key = 0;
    size_--;
    return true;
  }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] std::span<const Slot> slots() const { return {slots_, capacity_}; }

  // Without `unmap`, the memory is left behind: for a table that may be half changed.
  void clear(bool unmap = true) {
    if (unmap) unmap_table(slots_, capacity_ * sizeof(Slot));
    *this = {};
  }

 private:
  [[nodiscard]] size_t home(uint64_t key) const { return hash_with(0, key) & (capacity_ - 1); }

  Slot& probe(uint64_t key) {
    size_t at = home(key);
    while (slots_[at].key != key && slots_[at].key != 0) at = (at + 1) & (capacity_ - 1);
    return slots_[at];
  }

  [[gnu::noinline]] bool grow() {
    FlatMap larger;
    larger.capacity_ =
        capacity_ == 0 ? std::bit_floor(4096 / sizeof(Slot)) : capacity_ * (capacity_ < 4096 ? 4 : 2);
    larger.slots_ = static_cast<Slot*>(map_table(larger.capacity_ * sizeof(Slot)));
    if (larger.slots_ == nullptr) return false;
    larger.size_ = size_;
    for (const Slot& slot : slots()) {
      if (slot.key != 0) larger.probe(slot.key) = slot;
    }
    clear();
    *this = larger;
    return true;
  }

  Slot* slots_ = nullptr;
  size_t capacity_ = 0;
  size_t size_ = 0;
};

}  // namespace libstat
