// Asking the kernel which pages are resident.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shim/platform/descriptors.h"

namespace libstat {

// Bits of an entry of pagemap (the kernel's Documentation/admin-guide/mm/pagemap.rst).
inline constexpr uint64_t kPagePresent = uint64_t{1} << 63, kPageOfFile = uint64_t{1} << 61,
                          kPageExclusive = uint64_t{1} << 56;

enum class ProbeMethod : uint8_t {
  mincore,    // the quickest
  page_map,   // under a seccomp filter that we may not have seen: systemd's usual one kills on mincore
  exclusive,  // leaves out the kernel's zero page, which stands in for memory that was only read, but also
              // pages still shared with a fork
  anonymous,  // leaves out pages that are still a file's
};

// Only inside a critical section, since it may borrow a descriptor.
class PageProbe {
 public:
  explicit PageProbe(ProbeMethod method) : method_(method) {}
  void use(ProbeMethod method) { method_ = method; }

  // -ENOMEM if part of the range is not mapped; another negative number if the kernel does not say.
  // It takes time in proportion to the range, so callers keep that within a few window_bytes().
  int64_t resident_bytes(uintptr_t start, uintptr_t end);

  // The size of range for which the call itself and its pages cost about the same.
  [[nodiscard]] size_t window_bytes() const { return method_ == ProbeMethod::mincore ? 256 << 10 : 32 << 10; }

  // What it takes to probe so much in one call, on an idle machine of today.
  [[nodiscard]] uint64_t usual_cost_ns(uint64_t bytes, uint64_t resident_bytes) const;
  void add_usual_cost(uint64_t cost_ns) { usual_cost_ns_ += cost_ns; }
  // The same for all the calls so far, and for finding their ranges.
  [[nodiscard]] uint64_t usual_cost_ns() const { return usual_cost_ns_; }

 private:
  static constexpr size_t kPagesPerCall = 4096;

  long read_page_map(size_t first_page, size_t pages, uint8_t* flags);

  ProbeMethod method_;
  uint64_t usual_cost_ns_ = 0;
  BorrowedFile page_map_;
};

}  // namespace libstat
