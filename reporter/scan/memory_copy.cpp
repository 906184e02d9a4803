#include "reporter/scan/memory_copy.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <atomic>
#include <fstream>
#include <future>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/scan/spare_memory.h"
#include "reporter/text/numbers.h"
#include "reporter/tracing/tracee.h"

namespace libstat::scan {
namespace {

// Threads take the work in slices of this size.
constexpr uint64_t kSliceBytes = 8 << 20;
// More would only share the same memory bandwidth.
constexpr int kMaxCopyingThreads = 8;

template <class Work>
void for_each_slice(uint64_t bytes, Work work) {
  std::atomic<uint64_t> next = 0;
  const auto take_slices = [&] {
    for (uint64_t start = 0; (start = next.fetch_add(kSliceBytes)) < bytes;)
      work(Range{start, std::min(start + kSliceBytes, bytes)});
  };
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  std::vector<std::future<void>> helpers;
  for (int i = 1; i < std::min(CPU_COUNT(&cpus), kMaxCopyingThreads) && i * kSliceBytes < bytes; i++)
    helpers.push_back(std::async(take_slices));
  take_slices();
  for (auto& helper : helpers) helper.get();
}

// Only /proc/PID/mem reaches a page that the program has protected against itself.
void copy_protected_page(pid_t tid, uint64_t address, std::byte* out, size_t bytes) {
  const Descriptor memory = open_file(fmt::format("/proc/{}/mem", tid), O_RDONLY);
  // What even that cannot read, such as a guard region, holds nothing.
  if (pread(memory.get(), out, bytes, static_cast<off_t>(address)) == 0) throw Error("it has just ended");
}

void copy_range(pid_t tid, Range range, std::byte* out) {
  while (range.start < range.end) {
    const iovec to{out, range.bytes()};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the other process's.
    const iovec from{reinterpret_cast<void*>(range.start), range.bytes()};
    ssize_t copied = process_vm_readv(tid, &to, 1, &from, 1, 0);
    if (copied < 0 && errno != EFAULT)
      throw Error(errno == ESRCH ? "it has just ended" : explain_refusal(tid, errno));
    if (copied <= 0) copy_protected_page(tid, range.start, out, static_cast<size_t>(copied = getpagesize()));
    range.start += static_cast<uint64_t>(copied);
    out += copied;
  }
}

}  // namespace

MemoryCopy::~MemoryCopy() {
  if (pages_ != nullptr) munmap(pages_, capacity_bytes_);
}

void MemoryCopy::grow(uint64_t bytes) {
  if (bytes <= capacity_bytes_) return;
  if (const uint64_t spare = spare_memory_bytes() + capacity_bytes_; bytes > spare) {
    throw Error(fmt::format("a copy of its memory takes {}, and only {} is free; scan it while it is smaller",
                            bytes_text(bytes), bytes_text(spare)));
  }
  void* pages = pages_ == nullptr
                    ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                    : mremap(pages_, capacity_bytes_, bytes, MREMAP_MAYMOVE);
  if (pages == MAP_FAILED) throw_system_error("no room for a copy of its memory");
  pages_ = static_cast<std::byte*>(pages);
  capacity_bytes_ = bytes;
  madvise(pages, bytes, MADV_HUGEPAGE);
  madvise(pages, bytes, MADV_DONTDUMP);
}

void MemoryCopy::reserve(uint64_t bytes) {
  grow(bytes);
  for_each_slice(bytes, [&](Range slice) { std::memset(pages_ + slice.start, 0, slice.bytes()); });
}

void MemoryCopy::copy(pid_t tid, const RangeSet& pages) {
  uint64_t bytes = 0;
  for (const Range& range : pages) {
    runs_.push_back({range, bytes});
    bytes += range.bytes();
  }
  grow(bytes);
  for_each_slice(bytes, [&](Range slice) { copy_part(tid, slice); });
}

void MemoryCopy::copy_part(pid_t tid, Range offsets) {
  for (auto run = std::ranges::upper_bound(runs_, offsets.start, {}, &Run::offset) - 1;
       run != runs_.end() && run->offset < offsets.end; ++run) {
    const uint64_t skipped = std::max(offsets.start, run->offset) - run->offset;
    const uint64_t wanted = std::min(run->bytes(), offsets.end - run->offset);
    copy_range(tid, {run->start + skipped, run->start + wanted}, pages_ + run->offset + skipped);
  }
}

void MemoryCopy::read(uint64_t address, void* out, size_t bytes) const {
  std::memset(out, 0, bytes);
  const uint64_t end = address + bytes;
  if (end < address) return;
  for (auto run = first_run_ending_after(address); run != runs_.end() && run->start < end; ++run) {
    const uint64_t start = std::max(address, run->start);
    std::memcpy(static_cast<std::byte*>(out) + (start - address), pages_ + run->offset + (start - run->start),
                std::min(end, run->end) - start);
  }
}

}  // namespace libstat::scan
