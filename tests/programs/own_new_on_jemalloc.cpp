// build: -fsized-deallocation -Wl,--no-as-needed -ljemalloc
// Replaces only the plain operator new and delete, which leaves jemalloc the other forms.
#include <new>

#include "tests/programs/own_operator_new.cpp"

namespace {

[[gnu::constructor]] void mix_forms() {
  operator delete(operator new(100, std::nothrow));
}

}  // namespace
