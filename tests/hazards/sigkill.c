// kind: is ended by SIGKILL straight after its peak, as under the OOM killer
// exit: 137
// min-bytes: 2000000
#include <signal.h>

#include "tests/hazards/live_rows.h"

int main(void) {
  load_rows();
  return kill(getpid(), SIGKILL);
}
