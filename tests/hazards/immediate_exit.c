// kind: leaves through _exit, skipping exit handlers and destructors
// exit: 3
// min-bytes: 2000000
#include "tests/hazards/live_rows.h"

int main(void) {
  load_rows();
  _exit(3);
}
