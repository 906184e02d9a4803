// kind: ends in abort with its heap still live
// exit: 134
// min-bytes: 2000000
#include "tests/hazards/live_rows.h"

int main(void) {
  load_rows();
  abort();
}
