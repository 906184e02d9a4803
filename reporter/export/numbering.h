#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

namespace libstat {

// Numbers keys from 0 in the order first seen, as the tables of an export refer to each other.
template <class Key>
class Numbering {
 public:
  // Calls `on_new(number)` the first time.
  uint32_t operator()(const Key& key, const auto& on_new) {
    const auto [entry, added] = numbers_.try_emplace(key, static_cast<uint32_t>(numbers_.size()));
    const uint32_t number = entry->second;
    if (added) on_new(number);
    return number;
  }

 private:
  std::unordered_map<Key, uint32_t> numbers_;
};

}  // namespace libstat
