// build: -Wl,--no-as-needed -l:libc.so.6 -lmimalloc
// plugin: yes
// libc comes first, as when only one of a program's libraries needs mimalloc. That leaves it operator new.
#include <new>

namespace {

[[gnu::constructor]] void allocate() {
  operator delete(operator new(10'000'000));
}

}  // namespace

#ifndef PLUGIN
int main() {}
#endif
