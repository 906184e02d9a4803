// Words by which the shim tells a leak scan what it cannot see from outside. Each holds its own address,
// disguised, so a stale copy of one means nothing, and none looks like a pointer.
#pragma once

#include <atomic>
#include <cstdint>

namespace libstat::format {

enum class ScanMark : uint64_t {
  resizing = 0x7265'7369,  // this stack is in a realloc, so the shadow memory may lack the block
  keeping = 0x6b65'6570,   // the next word is the program's, though it lies in the shim's memory
};

constexpr uint64_t mark_at(uint64_t address, ScanMark mark) {
  return address ^ ~static_cast<uint64_t>(mark);
}

// A local of a realloc hook, from before the old block leaves the shadow memory until the new one is in it.
class ResizeScope {
 public:
  ResizeScope() : mark_(mark_at(reinterpret_cast<uintptr_t>(this), ScanMark::resizing)) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  ResizeScope(const ResizeScope&) = delete;
  ResizeScope& operator=(const ResizeScope&) = delete;
  ~ResizeScope() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    mark_ = 0;
  }

 private:
  volatile uint64_t mark_;
};

// A pointer of the program's that only the shim may hold, such as the argument of a new thread.
class KeptPointer {
 public:
  void set(void* pointer) {
    mark_ = mark_at(reinterpret_cast<uintptr_t>(this), ScanMark::keeping);
    pointer_ = pointer;
  }
  [[nodiscard]] void* get() const { return pointer_; }

 private:
  uint64_t mark_;
  void* pointer_;
};

}  // namespace libstat::format
