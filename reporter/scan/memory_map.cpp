#include "reporter/scan/memory_map.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/text/strings.h"
#include "reporter/tracing/tracee.h"

namespace libstat::scan {
namespace {

// The kernel's Documentation/admin-guide/mm/pagemap.rst.
constexpr uint64_t kPagePresent = uint64_t{1} << 63, kPageSwapped = uint64_t{1} << 62;
constexpr uint64_t kPageOfFile = uint64_t{1} << 61;
constexpr size_t kPagesPerRead = 16 << 10;
constexpr uint64_t kMaxProtectedBytes = 256 << 20;

Descriptor open_proc_file(pid_t tid, const char* name) {
  Descriptor file(open(fmt::format("/proc/{}/{}", tid, name).c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) throw Error(explain_refusal(tid, errno));
  return file;
}

// "START-END rwxp OFFSET MAJOR:MINOR INODE NAME"
Mapping parse_mapping(const std::string& line) {
  Mapping mapping;
  char access[5] = {};
  int name_at = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
  std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
              &mapping.range.start, &mapping.range.end, access, &mapping.offset, &mapping.file.device_major,
              &mapping.file.device_minor, &mapping.file.inode, &name_at);
  mapping.name = line.substr(static_cast<size_t>(name_at));
  mapping.is_readable = access[0] == 'r';
  mapping.is_writable = access[1] == 'w';
  mapping.is_executable = access[2] == 'x';
  mapping.is_shared = access[3] == 's';
  return mapping;
}

// Runtimes reserve terabytes, and even asking about every page of those would be slow.
bool may_hold_pointers(const Mapping& mapping) {
  if (mapping.is_shared) return mapping.is_writable;
  return mapping.is_readable || mapping.is_writable || mapping.range.bytes() <= kMaxProtectedBytes;
}

void add_written_pages(const Descriptor& page_map, const Mapping& mapping, std::vector<Range>& pages) {
  const auto page_bytes = static_cast<uint64_t>(getpagesize());
  std::vector<uint64_t> entries;
  for (uint64_t address = mapping.range.start; address < mapping.range.end;) {
    entries.resize(std::min<uint64_t>(kPagesPerRead, (mapping.range.end - address) / page_bytes));
    const size_t bytes = entries.size() * kWordBytes;
    if (pread(page_map.get(), entries.data(), bytes, static_cast<off_t>(address / page_bytes * kWordBytes)) !=
        static_cast<ssize_t>(bytes)) {
      throw Error("the kernel does not say which of its pages are in use");
    }
    for (const uint64_t entry : entries) {
      if ((entry & (kPagePresent | kPageSwapped)) != 0 && (mapping.is_shared || (entry & kPageOfFile) == 0)) {
        if (pages.empty() || pages.back().end != address) pages.push_back({address, address});
        pages.back().end += page_bytes;
      }
      address += page_bytes;
    }
  }
}

}  // namespace

bool Mapping::is_of_glibc() const {
  // Before 2.34 the file had the release in its name.
  return base_name(name).starts_with("libc.so") || base_name(name).starts_with("libc-2.");
}

std::vector<Mapping> read_mappings(pid_t tid) {
  const Descriptor file = open_proc_file(tid, "maps");
  std::istringstream lines(read_file(fmt::format("/proc/self/fd/{}", file.get())));
  std::vector<Mapping> mappings;
  for (std::string line; std::getline(lines, line);) mappings.push_back(parse_mapping(line));
  return mappings;
}

const Mapping* mapping_at(const std::vector<Mapping>& mappings, uint64_t address) {
  const auto found = std::ranges::upper_bound(mappings, address, {},
                                              [](const Mapping& mapping) { return mapping.range.end; });
  return found != mappings.end() && found->range.contains(address) ? &*found : nullptr;
}

RangeSet written_pages(pid_t tid, const std::vector<Mapping>& mappings) {
  const Descriptor page_map = open_proc_file(tid, "pagemap");
  std::vector<Range> pages;
  for (const Mapping& mapping : mappings) {
    if (may_hold_pointers(mapping) && mapping.name != "[vsyscall]")
      add_written_pages(page_map, mapping, pages);
  }
  return RangeSet(std::move(pages));
}

}  // namespace libstat::scan
