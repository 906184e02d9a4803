#include "reporter/launch/lean_exec.h"
#include "reporter/kernel.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <paths.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

namespace libstat {
namespace {

struct PageRange {
  uintptr_t start = 0;
  uintptr_t end = 0;
};

// Code and constants come back from their files when used. Of the data, only ours and libc's is needed.
int add_spare_segments(dl_phdr_info* object, size_t /*size*/, void* ranges) {
  const std::string_view name = object->dlpi_name;
  const bool keeps_data = name.empty() || name.ends_with(LIBC_SO);
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (keeps_data && (segment.p_flags & PF_W) != 0)) continue;
    const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
    const uintptr_t page_start = start - start % static_cast<uintptr_t>(getpagesize());
    static_cast<std::vector<PageRange>*>(ranges)->push_back({page_start, start + segment.p_memsz});
  }
  return 0;
}

std::vector<PageRange> spare_pages() {
  std::vector<PageRange> ranges;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with(" [heap]")) continue;
    PageRange& heap = ranges.emplace_back();
    char dash = 0;
    std::istringstream(line) >> std::hex >> heap.start >> dash >> heap.end;
  }
  dl_iterate_phdr(add_spare_segments, &ranges);
  return ranges;
}

template <class Item>
Item* copy_off_heap(const std::vector<Item>& items) {
  void* pages = mmap(nullptr, (items.size() + 1) * sizeof(Item), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) _exit(126);
  // The item past the last is zero, and ends the list.
  std::copy(items.begin(), items.end(), static_cast<Item*>(pages));
  return static_cast<Item*>(pages);
}

char** strings_off_heap(const std::vector<std::string>& strings) {
  std::vector<char> bytes;
  for (const std::string& text : strings)
    bytes.insert(bytes.end(), text.c_str(), text.c_str() + text.size() + 1);
  char* next = copy_off_heap(bytes);
  std::vector<char*> pointers;
  for (const std::string& text : strings) {
    pointers.push_back(next);
    next += text.size() + 1;
  }
  return copy_off_heap(pointers);
}

}  // namespace

void lean_exec(const std::string& path, const std::vector<std::string>& command, int report_fd) {
  // Two more words in front turn the program's arguments into those of a shell that runs it as a script.
  std::vector<std::string> words{_PATH_BSHELL, path};
  words.insert(words.end(), command.begin(), command.end());
  char** const arguments = strings_off_heap(words);
  words.clear();
  for (char** variable = environ; *variable != nullptr; variable++) words.emplace_back(*variable);
  char** const environment = strings_off_heap(words);
  const PageRange* spare = copy_off_heap(spare_pages());
  const int clear_refs = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
  const char reset_peak = '5';
  // libc's own, since a preloaded library's would lose its data. A static build has no libraries.
  void* const libc = dlopen(LIBC_SO, RTLD_LAZY);
  const auto call = libc == nullptr ? syscall : reinterpret_cast<long (*)(long, ...)>(dlsym(libc, "syscall"));
  const volatile int& error = errno;
  ExecAttempt attempt;
  timespec now{};
  const int64_t shift_ns = own_clock_shift().monotonic_ns;

  // From here on, no other function may be called.
  for (; spare->end != 0; spare++) call(SYS_madvise, spare->start, spare->end - spare->start, MADV_DONTNEED);
  call(SYS_write, clear_refs, &reset_peak, sizeof reset_peak);
  call(SYS_getrusage, RUSAGE_SELF, &attempt.usage);
  call(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  attempt.start_ns = static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec - shift_ns);
  call(SYS_write, report_fd, &attempt, sizeof attempt);
  call(SYS_execve, arguments[1], arguments + 2, environment);
  attempt.error = error;
  if (attempt.error == ENOEXEC) {
    arguments[2] = arguments[1];
    arguments[1] = arguments[0];
    call(SYS_execve, arguments[0], arguments + 1, environment);
  }
  call(SYS_write, report_fd, &attempt, sizeof attempt);
  for (;;) call(SYS_exit_group, 126);
}

}  // namespace libstat
