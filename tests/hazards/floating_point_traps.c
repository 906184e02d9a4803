// kind: traps on inexact floating-point results
// build: -lm
// exit: 0
// min-bytes: 100000000
#define _GNU_SOURCE
#include <fenv.h>

#include "tests/programs/common.h"

int main(void) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
  churn(100000);
  free(malloc(3000000));
  say("raised %d\n", fetestexcept(FE_ALL_EXCEPT));
  return 0;
}
