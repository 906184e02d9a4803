// A bounded string, for code that may not allocate.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace libstat::format {

template <size_t kCapacity>
class Text {
 public:
  Text& clear() { return resize(0); }
  Text& resize(size_t size) {
    size_ = size;
    bytes_[size] = '\0';
    overflowed_ = false;
    return *this;
  }
  Text& operator<<(std::string_view text) {
    const size_t count = std::min(text.size(), kCapacity - 1 - size_);
    overflowed_ |= count < text.size();
    std::copy_n(text.data(), count, bytes_ + size_);
    size_ += count;
    bytes_[size_] = '\0';
    return *this;
  }
  Text& operator<<(uint64_t number) {
    char digits[20];
    size_t first = sizeof digits;
    do digits[--first] = static_cast<char>('0' + number % 10);
    while ((number /= 10) != 0);
    return *this << std::string_view(digits + first, sizeof digits - first);
  }

  [[nodiscard]] char* data() { return bytes_; }
  [[nodiscard]] const char* c_str() const { return bytes_; }
  [[nodiscard]] std::string_view view() const { return {bytes_, size_}; }
  [[nodiscard]] bool overflowed() const { return overflowed_; }
  static constexpr size_t capacity() { return kCapacity; }

 private:
  size_t size_ = 0;
  bool overflowed_ = false;
  char bytes_[kCapacity]{};
};

using Path = Text<4096>;

}  // namespace libstat::format
