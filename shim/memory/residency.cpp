#include "shim/memory/residency.h"

#include <dlfcn.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "shim/memory/mappings.h"
#include "shim/memory/shadow.h"
#include "shim/platform/elf.h"
#include "shim/platform/proc.h"
#include "shim/stacks/dense_blocks.h"
#include "shim/stacks/sites.h"

namespace libstat {
namespace {

using format::kUnknown;

// Less unexplained memory than this is left as it is.
constexpr uint64_t kLeastRestBytes = 512 << 10;

uint64_t static_data_bytes;
uint64_t static_data_due_ns;

uint64_t kibibytes_after(std::string_view text, std::string_view label) {
  const uint64_t number = number_after(text, label);
  return number == kUnknown ? kUnknown : number << 10;
}

// The kernel counts written pages of .data, .bss and relocated tables as anonymous. Only smaps tells them
// apart, and it is slow, so it is read rarely.
void refresh_static_data(uint64_t start_ns) {
  uint64_t total = 0;
  bool is_static = false;
  uintptr_t file_end = 0;
  const bool read = for_each_line("/proc/thread-self/smaps", text_buffer, [&](std::string_view line) {
    if (line.starts_with("Anonymous:") && is_static) total += kibibytes_after(line, ":");
    uintptr_t start = 0;
    uintptr_t end = 0;
    const char* dash = std::from_chars(line.begin(), line.end(), start, 16).ptr;
    if (dash == line.end() || *dash != '-') return;
    std::from_chars(dash + 1, line.end(), end, 16);
    // .bss is the nameless mapping straight after a file's data. The kernel may have merged it with another.
    const bool is_file = nth_number(line, 4) != 0;
    dl_find_object object;
    is_static =
        is_file || (start == file_end && _dl_find_object(reinterpret_cast<void*>(start), &object) == 0 &&
                    end <= round_up(address_of(object.dlfo_map_end), page_bytes()));
    file_end = is_file ? end : 0;
  });
  if (read) static_data_bytes = total;
  const uint64_t end_ns = now_ns();
  static_data_due_ns = end_ns + 1000 * (end_ns - start_ns);
}

// `rest_bytes` is the anonymous memory that no mapping or block accounts for.
void explain_static_data(uint64_t rest_bytes, uint64_t rss_bytes) {
  static uint64_t explained_rest_bytes = 0;
  const uint64_t start_ns = now_ns();
  if (rest_bytes < static_data_bytes + std::max(rss_bytes / 32, kLeastRestBytes)) return;
  // Ahead of time only if it has grown by a fixed share, which cannot happen often.
  if (start_ns < static_data_due_ns &&
      rest_bytes < explained_rest_bytes + std::min(explained_rest_bytes, rss_bytes / 16))
    return;
  explained_rest_bytes = rest_bytes;
  refresh_static_data(start_ns);
}

uint64_t scaled(uint64_t value, uint64_t numerator, uint64_t denominator) {
  return denominator == 0 ? value
                          : static_cast<uint64_t>(static_cast<__uint128_t>(value) * numerator / denominator);
}

struct Share {
  uint64_t resident = 0, all = 0;
};
Share small_share, large_share;
uint64_t shares_rss_bytes, shares_live_bytes;

bool is_near(uint64_t value, uint64_t other) {
  return std::max(value, other) - std::min(value, other) <= value / 64;
}

void measure_shares(uint64_t live_bytes) {
  constexpr uint64_t kProbesPerHeap = 256;
  const HoldingStacks holding(5 * kMillisecond);
  if (!holding) return;
  small_share = {dense_blocks::live_bytes, dense_blocks::live_bytes};
  large_share = {};
  const size_t page = page_bytes();
  // A probe is a system call, so with `auto` one light sample stands for several.
  const uint64_t stride_bytes =
      trace::identity.stack_mode == format::StackMode::automatic ? live_bytes / kProbesPerHeap : 0;
  uint64_t pooled_bytes = 0;
  for (const auto& [address, block] : sampled_blocks.slots()) {
    if (address == 0) continue;
    const bool is_small = block.requested_bytes < format::kLargeBytes;
    // The allocator itself touches the pages at a block's ends.
    const bool needs_probe = block.requested_bytes > page;
    uint64_t bytes = block.requested_bytes * block.weight;
    if (is_small && needs_probe && bytes < stride_bytes) {
      if ((pooled_bytes += bytes) < stride_bytes) continue;
      bytes = std::exchange(pooled_bytes, 0);
    }
    const int64_t resident = needs_probe ? resident_bytes(address, address + block.requested_bytes) : -1;
    Share& share = is_small ? small_share : large_share;
    share.all += bytes;
    share.resident += resident < 0 ? bytes : scaled(bytes, resident, block.requested_bytes);
  }
}

// The live totals are exact, and the sampled blocks tell what share of them has been touched.
uint64_t resident_live_bytes(uint64_t live_bytes, uint64_t rss_bytes) {
  if (!is_near(live_bytes, shares_live_bytes) || !is_near(rss_bytes, shares_rss_bytes)) {
    measure_shares(live_bytes);
    shares_live_bytes = live_bytes;
    shares_rss_bytes = rss_bytes;
  }
  const uint64_t large_bytes =
      std::clamp<int64_t>(load(trace::process->heap.large_live_bytes), 0, static_cast<int64_t>(live_bytes));
  return scaled(live_bytes - large_bytes, small_share.resident, small_share.all) +
         scaled(large_bytes, large_share.resident, large_share.all);
}

// With the brk heap, which is the allocator's but for what the program took by sbrk itself.
std::optional<mappings::Resident> measure_mappings(bool update_sites) {
  const auto break_end = static_cast<uintptr_t>(Kernel::call(SYS_brk, 0));
  const int64_t break_bytes =
      heap_extent.break_start == 0 ? -1 : resident_bytes(heap_extent.break_start, break_end);
  auto mapped = break_bytes < 0 ? std::nullopt : mappings::measure(update_sites);
  if (mapped) mapped->allocator_bytes += break_bytes - std::min<uint64_t>(break_bytes, mapped->break_bytes);
  return mapped;
}

void split_heap(format::Residency& parts, uint64_t allocator_bytes, uint64_t most_retained_bytes) {
  const format::HeapTotals& totals = trace::process->heap;
  const uint64_t live_bytes = std::max<int64_t>(0, load(totals.live_bytes));
  const uint64_t slop_bytes = std::max<int64_t>(0, load(totals.slop_bytes));
  parts.live_bytes = std::min(resident_live_bytes(live_bytes, parts.rss_bytes),
                              heap_extent.all_seen ? allocator_bytes : parts.rss_bytes);
  // The share is an estimate, but what was never freed cannot have been kept.
  const uint64_t least_live_bytes =
      allocator_bytes - std::min(allocator_bytes, most_retained_bytes + slop_bytes);
  if (heap_extent.touches_only_blocks)
    parts.live_bytes = std::clamp(least_live_bytes, parts.live_bytes, std::max(live_bytes, parts.live_bytes));
  parts.untouched_bytes = live_bytes - parts.live_bytes;
  parts.slop_bytes = scaled(slop_bytes, parts.live_bytes, live_bytes);
  if (heap_extent.all_seen) parts.slop_bytes = std::min(parts.slop_bytes, allocator_bytes - parts.live_bytes);
  if (allocator_bytes >= parts.live_bytes + parts.slop_bytes) {
    parts.retained_bytes = allocator_bytes - parts.live_bytes - parts.slop_bytes;
  }
}

}  // namespace

void note_loaded_static_data() {
  uint64_t writable_bytes = 0;
  for (LoadedObject object = LoadedObject::executable(); object; object = object.next()) {
    if (object == LoadedObject::shim()) continue;
    for (const Elf64_Phdr& segment : object.segments()) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        writable_bytes += round_up(segment.p_filesz, page_bytes());
    }
  }
  if (writable_bytes < kLeastRestBytes) return;
  // All resident pages, and those of files.
  const std::string_view pages = read_thread_file(0, "statm", text_buffer);
  const uint64_t anonymous_bytes = (nth_number(pages, 1) - nth_number(pages, 2)) * page_bytes();
  const uint64_t stack_bytes = local.stack_high - address_of(__builtin_frame_address(0));
  static_data_bytes = std::min(writable_bytes, anonymous_bytes - std::min(anonymous_bytes, stack_bytes));
}

format::Residency measure_residency(uint64_t now_ns, const format::Tally& allocated) {
  format::Residency parts = unknown_residency(now_ns);
  const std::string_view status = read_thread_file(0, "status", text_buffer);
  const uint64_t peak_bytes = kibibytes_after(status, "\nVmHWM:");
  const uint64_t anonymous_bytes = kibibytes_after(status, "\nRssAnon:");
  parts.rss_bytes = kibibytes_after(status, "\nVmRSS:");
  if (parts.rss_bytes == kUnknown || peak_bytes == kUnknown) return parts;
  if (page_probe == PageProbe::mincore && number_after(status, "\nSeccomp:") == SECCOMP_MODE_FILTER)
    page_probe = PageProbe::page_map;
  const uint64_t shared_bytes = kibibytes_after(status, "\nRssShmem:");
  uint64_t& max_rss_bytes = trace::process->max_rss_bytes;
  store(max_rss_bytes,
        std::max({peak_bytes, parts.rss_bytes, max_rss_bytes == kUnknown ? 0 : max_rss_bytes}));
  const bool is_highest = parts.rss_bytes >= highest_rss_bytes;
  if (is_highest) highest_rss_bytes = parts.rss_bytes;

  auto mapped = measure_mappings(is_highest);
  if (mapped && page_probe != PageProbe::exclusive &&
      mapped->private_bytes + mapped->allocator_bytes > anonymous_bytes + anonymous_bytes / 16 + (1 << 20)) {
    page_probe = PageProbe::exclusive;
    shares_rss_bytes = 0;
    mapped = measure_mappings(is_highest);
  }
  if (anonymous_bytes > parts.rss_bytes || !mapped) return parts;

  const uint64_t own_bytes = load(table_bytes) + shadow::resident_bytes();
  const uint64_t explained_bytes = mapped->private_bytes + mapped->allocator_bytes + own_bytes;
  explain_static_data(anonymous_bytes - std::min(anonymous_bytes, explained_bytes), parts.rss_bytes);
  // mincore also counts shared pages that only another process has touched.
  const uint64_t mapped_shared_bytes =
      std::min({mapped->shared_bytes, shared_bytes, parts.rss_bytes - anonymous_bytes});
  const uint64_t file_bytes = parts.rss_bytes - anonymous_bytes - mapped_shared_bytes;
  const uint64_t trace_bytes = std::min(round_up(trace::bytes_written(), page_bytes()), file_bytes);
  parts.mapped_bytes = mapped->private_bytes + mapped_shared_bytes;
  parts.profiler_bytes = own_bytes + trace_bytes;
  parts.file_bytes =
      file_bytes - trace_bytes +
      std::min(static_data_bytes, anonymous_bytes - std::min(anonymous_bytes, explained_bytes));
  // Each block has a header and slop beside its bytes, and a fork does not know what its parent freed.
  const uint64_t freed_bytes =
      allocated.bytes - std::min<uint64_t>(allocated.bytes, load(trace::process->heap.live_bytes));
  split_heap(parts, mapped->allocator_bytes,
             trace::process->forked_from_id != 0 ? parts.rss_bytes
                                                 : 2 * freed_bytes + 32 * allocated.count + (256 << 10));
  return parts;
}

}  // namespace libstat
