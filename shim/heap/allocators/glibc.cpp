#include "shim/heap/allocators/glibc.h"

#include <bit>
#include <charconv>

#include "shim/platform/proc.h"

namespace libstat::glibc {
namespace {

constexpr uint64_t kOldestCheckedMinor = 17, kNewestCheckedMinor = 43, kFirstHugePageMinor = 35;
constexpr size_t kChunkHeaderBytes = 16;
// A thread's arena grows by heaps of one size, each aligned to that size (malloc/arena.c, heap_max_size).
constexpr size_t kUsualHeapBytes = 64 << 20, kHugePagesPerHeap = 4;
size_t thread_heap_bytes = kUsualHeapBytes;

// 0 unless it is 2.MINOR.
uint64_t minor_version(const LoadedObject& library) {
  const std::string_view version =
      reinterpret_cast<const char* (*)()>(library.function("gnu_get_libc_version"))();
  return version.starts_with("2.") ? number_after(version, ".") : 0;
}

// The last setting wins, and its number is written as in C.
uint64_t tunable_value(std::string_view tunables, std::string_view prefix) {
  const size_t at = tunables.rfind(prefix);
  if (at == std::string_view::npos) return 0;
  tunables.remove_prefix(at + prefix.size());
  const bool is_hexadecimal = tunables.starts_with("0x") || tunables.starts_with("0X");
  uint64_t value = 0;
  std::from_chars(tunables.data() + (is_hexadecimal ? 2 : 0), tunables.data() + tunables.size(), value,
                  is_hexadecimal              ? 16
                  : tunables.starts_with('0') ? 8
                                              : 10);
  return value;
}

// 0 unless heaps are made of huge pages. 2 asks for the system's default size, and more for that size.
size_t huge_page_bytes(uint64_t setting) {
  constexpr uint64_t kDefaultSize = 2;
  if (setting < kDefaultSize) return 0;
  if (setting == kDefaultSize) {
    size_t bytes = 0;
    for_each_line("/proc/meminfo", [&](std::string_view line) {
      if (line.starts_with("Hugepagesize:")) bytes = first_number(line) << 10;
      return bytes == 0;
    });
    return bytes;
  }
  // glibc ignores a size that the kernel does not list.
  format::Text<96> path;
  path << "/sys/kernel/mm/hugepages/hugepages-" << (setting >> 10) << "kB/nr_hugepages";
  char text[32];
  return std::has_single_bit(setting) && !read_start(path.c_str(), text).empty() ? setting : 0;
}

// The words of a mapped chunk's header differ between versions, so only its flag is read. The pages that an
// alignment skips are left out.
AddressRange mapping_of_chunk(const void* block) {
  if ((chunk_header(block) & kIsMapped) == 0) return {};
  const uintptr_t start = (address_of(block) - kChunkHeaderBytes) & -page_bytes();
  return {start, round_up(address_of(block) + allocator.usable_size(block), page_bytes()) - start};
}

AddressRange thread_heap_of(const void* block) {
  if ((chunk_header(block) & kInThreadArena) == 0) return {};
  return {address_of(block) & -thread_heap_bytes, thread_heap_bytes};
}

}  // namespace

bool is_in(const LoadedObject& library) {
  return library.symbol("gnu_get_libc_version") != nullptr;
}

void describe(Allocator& described, bool is_whole, std::string_view tunables) {
  described.name = "glibc";
  described.code = {};
  described.is_known = described.is_libc = is_whole;
  const uint64_t minor = minor_version(described.library);
  if (!is_whole || minor < kOldestCheckedMinor || minor > kNewestCheckedMinor) return;
  described.encoding = format::ShadowEncoding::chunks;
  // glibc maps memory by calls that no hook sees, so its blocks have to tell.
  described.shows_its_memory = true;
  described.own_mapping = mapping_of_chunk;
  described.shared_mapping = thread_heap_of;
  if (minor < kFirstHugePageMinor) return;
  if (const size_t bytes = huge_page_bytes(tunable_value(tunables, "glibc.malloc.hugetlb=")); bytes != 0)
    thread_heap_bytes = kHugePagesPerHeap * bytes;
}

}  // namespace libstat::glibc
