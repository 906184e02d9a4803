// kind: registers unwind tables as a JIT compiler does, so that GCC's unwinder allocates under its own lock
// exit: 0
// min-bytes: 1000000
#include <execinfo.h>
#include <cstdint>

#include "tests/programs/common.h"

extern "C" void __register_frame(void* table);
extern "C" void __deregister_frame(void* table);

// One common entry, one entry for 16 bytes of code at an unused address, and the end mark.
struct Table {
  uint32_t common_size = 12, common_id = 0;
  uint8_t common[8] = {1, 0, 1, 0x78, 16, 0, 0, 0};
  uint32_t entry_size = 20, distance_to_common = 20;
  uint64_t code_start = 4096, code_size = 16;
  uint32_t end = 0;
};

int main() {
  int caught = 0;
  for (int i = 0; i < 1000; i++) {
    Table table;
    __register_frame(&table);
    try {
      throw 1;
    } catch (int) {
      caught++;
    }
    churn(1);
    __deregister_frame(&table);
  }
  void* frames[16];
  say("caught %d, %d\n", caught, backtrace(frames, 16) > 1);
}
