// build: -fsized-deallocation
// plugin: yes
// Usage: new_calls SCENARIO
// Pairs every form of operator new with every operator delete that fits it, and prints its ledger.
#include <new>

#include "tests/programs/ledger.h"

namespace {

constexpr std::align_val_t kAlignment{256};

template <class Allocate, class... Release>
void pair_up(Allocate allocate, Release... release) {
  static constexpr size_t kSizes[] = {0, 1, 24, 100, 256, 1000, 5000, 70000, 200001};
  for (const size_t size : kSizes) {
    allocated(allocate(size), size);
    (release(freeing(allocated(allocate(size), size)), size), ...);
    (release(nullptr, size), ...);
  }
}

// `extra` is the alignment, or nothing.
void single_forms(auto... extra) {
  const auto with = [=](auto allocate) {
    pair_up(
        allocate, [=](void* address, size_t) { operator delete(address, extra...); },
        [=](void* address, size_t size) { operator delete(address, size, extra...); },
        [=](void* address, size_t) { operator delete(address, extra..., std::nothrow); });
  };
  with([=](size_t size) { return operator new(size, extra...); });
  with([=](size_t size) { return operator new(size, extra..., std::nothrow); });
}

void array_forms(auto... extra) {
  const auto with = [=](auto allocate) {
    pair_up(
        allocate, [=](void* address, size_t) { operator delete[](address, extra...); },
        [=](void* address, size_t size) { operator delete[](address, size, extra...); },
        [=](void* address, size_t) { operator delete[](address, extra..., std::nothrow); });
  };
  with([=](size_t size) { return operator new[](size, extra...); });
  with([=](size_t size) { return operator new[](size, extra..., std::nothrow); });
}

}  // namespace

extern "C" void run_scenario(const char* name) {
  if (is(name, "single")) single_forms();
  if (is(name, "array")) array_forms();
  if (is(name, "aligned_single")) single_forms(kAlignment);
  if (is(name, "aligned_array")) array_forms(kAlignment);
  for (size_t alignment = 1; is(name, "every_alignment") && alignment <= 128; alignment *= 2)
    single_forms(std::align_val_t{alignment});
  print_ledger();
}

#ifndef PLUGIN
int main(int, char** argv) {
  run_scenario(argv[1]);
}
#endif
