// build: -Wl,--no-as-needed -l:libc.so.6 -lmimalloc
// libc comes first, as when only one of a program's libraries needs mimalloc. That leaves it operator new.
#include <new>

int main() {
  operator delete(operator new(10'000'000));
}
