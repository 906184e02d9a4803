#include "reporter/scan/snapshot.h"

#include <elf.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace libstat::scan {
namespace {

// fdinfo has a line "tfd: 5 events: 19 data: 74253d2500000005 ..." for each watched descriptor: see proc(5).
std::vector<uint64_t> read_epoll_data(pid_t tid) {
  namespace fs = std::filesystem;
  const fs::path process = fmt::format("/proc/{}", tid);
  std::vector<uint64_t> data;
  std::error_code gone;
  for (fs::directory_iterator fd(process / "fd", gone), end; fd != end; fd.increment(gone)) {
    if (fs::read_symlink(*fd, gone) != "anon_inode:[eventpoll]") continue;
    std::ifstream info(process / "fdinfo" / fd->path().filename());
    for (std::string word; info >> word;) {
      if (word == "data:") info >> std::hex >> data.emplace_back();
    }
  }
  return data;
}

// The first page of each file that has code mapped in or just after it.
std::vector<Range> module_headers(const std::vector<Mapping>& mappings) {
  std::vector<Range> headers;
  const Mapping* first = nullptr;
  for (const Mapping& mapping : mappings) {
    if (mapping.offset == 0 && !mapping.is_anonymous() && !mapping.is_shared) first = &mapping;
    if (first == nullptr || !mapping.is_executable || mapping.file != first->file) continue;
    const uint64_t start = std::exchange(first, nullptr)->range.start;
    headers.push_back({start, start + static_cast<uint64_t>(getpagesize())});
  }
  return headers;
}

}  // namespace

void Snapshot::prepare(pid_t pid) {
  constexpr uint64_t kKiB = 1024;
  const ThreadStatus status(pid);
  memory.reserve((status.number("RssAnon") + status.number("VmSwap")) * kKiB);
}

void Snapshot::take(const StoppedProcess& process, const std::vector<Mapping>& all_mappings,
                    const FileId& trace) {
  mappings = all_mappings;
  std::erase_if(mappings, [&](const Mapping& mapping) { return mapping.file == trace; });
  threads = process.threads;
  epoll_data = read_epoll_data(process.tid);
  pages = written_pages(process.tid, mappings);
  std::vector<Range> wanted = module_headers(mappings);
  wanted.insert(wanted.end(), pages.begin(), pages.end());
  memory.copy(process.tid, RangeSet(std::move(wanted)));
}

std::vector<LoadedModule> Snapshot::modules() const {
  std::vector<LoadedModule> modules;
  for (const Range& page : module_headers(mappings)) {
    const auto header = memory.read<Elf64_Ehdr>(page.start);
    if (header.e_type != ET_DYN || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) continue;
    Range extent{page.start, page.start};
    for (size_t i = 0; i < header.e_phnum; i++) {
      const auto segment = memory.read<Elf64_Phdr>(page.start + header.e_phoff + i * sizeof(Elf64_Phdr));
      if (segment.p_type == PT_LOAD) extent.end = page.start + segment.p_vaddr + segment.p_memsz;
    }
    modules.push_back({mapping_at(mappings, page.start)->name, extent});
  }
  return modules;
}

}  // namespace libstat::scan
