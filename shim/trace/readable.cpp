#include "shim/trace/readable.h"

#include <cstring>

namespace libstat {
namespace {

// Remembers the last good page, since neighbouring strings mostly share one.
class PageTester {
 public:
  bool is_readable_at(const void* address) {
    const uintptr_t page = address_of(address) / page_bytes();
    if (page != good_page_ && !is_readable(address, 1)) return false;
    good_page_ = page;
    return true;
  }

 private:
  uintptr_t good_page_ = UINTPTR_MAX;
};

bool is_string_readable(const char* text, PageTester& tester) {
  while (tester.is_readable_at(text)) {
    const size_t bytes = page_bytes() - address_of(text) % page_bytes();
    if (std::memchr(text, '\0', bytes) != nullptr) return true;
    text += bytes;
  }
  return false;
}

}  // namespace

Readable probe_argument(const void* start, size_t bytes) {
  const uintptr_t stack_pointer = address_of(__builtin_frame_address(0));
  const uintptr_t end = address_of(start) + bytes;
  if (end < address_of(start)) return Readable::no;
  for (uintptr_t at = address_of(start) & -sizeof(uint64_t); at < end; at = round_up(at + 1, page_bytes())) {
    if (const Readable answer = probe_word(at, stack_pointer); answer != Readable::yes) return answer;
  }
  return Readable::yes;
}

bool are_strings_readable(const char* const* strings) {
  PageTester list_tester;
  PageTester text_tester;
  if (address_of(strings) % alignof(char*) != 0) return false;
  for (; list_tester.is_readable_at(strings); strings++) {
    if (*strings == nullptr) return true;
    if (!is_string_readable(*strings, text_tester)) return false;
  }
  return false;
}

}  // namespace libstat
