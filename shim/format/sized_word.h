// The compact form of a block from an allocator with size classes: one word with its size and its slop.
//
//   bit  31      18 17       1 0
//        |  slop   |   size   |1|   wide: the block owns four cells, and they hold the word
//        |  slop   |   code   |0|   narrow: its one cell holds the low byte, and a table gives the rest
//
// Choosing between them without a branch would make a store's address wait for the cell, and with it the
// allocator's own loads. That costs as much on real programs as the branch does, and more on most loops.
#pragma once

#include <array>
#include <cstring>

#include "shim/format/thread.h"

namespace libstat::format {

class SizedWord {
 public:
  // Narrow codes start after those of shadow.h's coded form.
  static constexpr size_t kFirstNarrowCode = 28;
  static constexpr unsigned kCellShift = 3;

  // Not valid.
  constexpr SizedWord() = default;

  // Not valid unless they fit.
  constexpr SizedWord(size_t requested_bytes, size_t usable_bytes) {
    const size_t slop_bytes = usable_bytes - requested_bytes;
    if (slop_bytes >= size_t{1} << (32 - kSlopShift)) return;
    if (usable_bytes >= kWideBytes) [[likely]] {
      bits_ = wide_bits(requested_bytes, slop_bytes);
    } else if (usable_bytes % kCellBytes == 0) {
      bits_ =
          static_cast<uint32_t>(slop_bytes << kSlopShift | 2 * narrow_code(requested_bytes, usable_bytes));
    }
  }

  explicit constexpr operator bool() const { return bits_ != 0; }
  bool operator==(const SizedWord&) const = default;
  [[nodiscard]] uint32_t bits() const { return bits_; }
  [[nodiscard]] int64_t slop_bytes() const { return bits_ >> kSlopShift; }
  // Of a word that was read or taken.
  [[nodiscard]] int64_t requested_bytes() const { return bits_ % (1U << kSlopShift) / 2; }

  void write(int8_t* cell) const {
    if (is_wide(bits_)) {
      std::memcpy(cell, &bits_, sizeof bits_);
    } else {
      *cell = static_cast<int8_t>(bits_);
    }
  }

  // Of the cells from one on. Not valid if they hold something else.
  static SizedWord read(uint32_t cells);
  static constexpr size_t cell_count(uint32_t cells) { return is_wide(cells) ? sizeof(uint32_t) : 1; }

  // Clears the cells if they hold a word, and `accept` says true of it.
  template <class Accept>
  static bool take(int8_t* cell, Accept accept);

 private:
  static constexpr unsigned kSlopShift = 18;
  static constexpr size_t kCellBytes = size_t{1} << kCellShift;
  static constexpr size_t kWideBytes = sizeof(uint32_t) * kCellBytes;
  static_assert(kLargeBytes == size_t{1} << (kSlopShift - 1));

  static constexpr bool is_wide(uint32_t bits) { return bits % 2 != 0; }
  static constexpr uint32_t wide_bits(size_t requested_bytes, size_t slop_bytes) {
    return static_cast<uint32_t>(slop_bytes << kSlopShift | (2 * requested_bytes + 1));
  }
  static constexpr size_t narrow_code(size_t requested_bytes, size_t usable_bytes) {
    return kFirstNarrowCode + 3 * usable_bytes + requested_bytes;
  }
  // By a narrow block's byte; 0 for any other.
  static constexpr std::array<uint32_t, 256> widened_words() {
    std::array<uint32_t, 256> words{};
    for (size_t usable_bytes = 0; usable_bytes < kWideBytes; usable_bytes += kCellBytes) {
      for (size_t bytes = 0; bytes <= usable_bytes; bytes++)
        words.at(2 * narrow_code(bytes, usable_bytes)) = wide_bits(bytes, usable_bytes - bytes);
    }
    return words;
  }

  static const std::array<uint32_t, 256> kWidened;

  uint32_t bits_ = 0;
};

inline constexpr std::array<uint32_t, 256> SizedWord::kWidened = widened_words();

inline SizedWord SizedWord::read(uint32_t cells) {
  SizedWord word;
  word.bits_ = is_wide(cells) ? cells : kWidened[static_cast<uint8_t>(cells)];
  return word;
}

template <class Accept>
[[gnu::always_inline]] inline bool SizedWord::take(int8_t* cell, Accept accept) {
  const auto first = static_cast<uint8_t>(*cell);
  SizedWord word;
  if (is_wide(first)) [[likely]] {
    std::memcpy(&word.bits_, cell, sizeof word.bits_);
    if (!accept(word)) return false;
    std::memset(cell, 0, sizeof word.bits_);
    return true;
  }
  word.bits_ = kWidened[first];
  if (!word || !accept(word)) return false;
  *cell = 0;
  return true;
}

}  // namespace libstat::format
