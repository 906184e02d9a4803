// Linked to jemalloc. Prints which of malloc and operator new really reach it.
// build: -ljemalloc
#include <jemalloc/jemalloc.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

uint64_t bytes_from_jemalloc() {
  uint64_t bytes = 0;
  size_t size = sizeof bytes;
  mallctl("thread.allocated", &bytes, &size, nullptr, 0);
  return bytes;
}

}  // namespace

int main() {
  const uint64_t at_start = bytes_from_jemalloc();
  std::free(std::malloc(1000));
  const uint64_t after_malloc = bytes_from_jemalloc();
  operator delete(operator new(1000));
  const bool new_reached = bytes_from_jemalloc() > after_malloc;
  std::puts((std::string(after_malloc > at_start ? "malloc" : "") + (new_reached ? " new" : "")).c_str());
}
