// A map that only grows. It is lock-free and async-signal-safe, and never rehashes, so no insertion is slow.
#pragma once

#include "shim/platform/arena.h"
#include "shim/platform/atomic.h"
#include "shim/platform/hash.h"

namespace libstat {

template <class Value>
class HashTrie {
 public:
  Value* find(uint64_t key) {
    Node* node = descend(key).node;
    return node == nullptr ? nullptr : &node->value;
  }

  // The key's value, which is another than `value` if the key was there first. Null if there is no memory.
  Value* insert(uint64_t key, const Value& value) {
    Node* fresh = nullptr;
    for (;;) {
      const auto [link, node] = descend(key);
      if (node != nullptr) return &node->value;
      if (fresh == nullptr && (fresh = arena::make<Node>()) == nullptr) return nullptr;
      fresh->key = key;
      fresh->value = value;
      if (replace(*link, nullptr, fresh)) return &fresh->value;
    }
  }

 private:
  static constexpr unsigned kBitsPerLevel = 2;

  struct Node {
    Node* children[1 << kBitsPerLevel];
    uint64_t key;
    Value value;
  };

  // The key's node, or else the empty link where it would go.
  struct Place {
    Node** link;
    Node* node;
  };

  Place descend(uint64_t key) {
    Node** link = &root_;
    for (uint64_t hash = hash_with(0, key);; hash >>= kBitsPerLevel) {
      Node* node = load(*link);
      if (node == nullptr || node->key == key) return {link, node};
      link = &node->children[hash % (1 << kBitsPerLevel)];
    }
  }

  Node* root_ = nullptr;
};

}  // namespace libstat
