// kind: linked to a shared allocator whose operator new does not go through malloc
// build: -ljemalloc
// exit: 0
// min-bytes: 4000000

// 2000000 bytes through new[], 1000000 through aligned new, 1000000 through the native interface.
#include <jemalloc/jemalloc.h>
#include <cstdint>
#include <cstdio>

struct alignas(128) Tile {
  char cells[1024];
};
static void* volatile last;

int main() {
  int aligned = 0, sized = 0;
  for (int i = 0; i < 1000; i++) {
    char* text = new char[2000];
    last = text;
    delete[] text;
    Tile* tile = new Tile;
    last = tile;
    aligned += reinterpret_cast<std::uintptr_t>(last) % 128 == 0;
    delete tile;
    void* raw = mallocx(1000, 0);
    sized += sallocx(raw, 0) >= 1000;
    sdallocx(raw, 1000, 0);
  }
  std::printf("aligned %d, sized %d\n", aligned, sized);
}
