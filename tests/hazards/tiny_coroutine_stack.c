// kind: allocates on a coroutine whose stack is one page, between two guard pages
// build: -Wl,-z,now
// exit: 0
// min-bytes: 50000000
#define _GNU_SOURCE
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/programs/common.h"

static void work(void) {
  churn(50000);
  free(malloc(5000000));
}

int main(void) {
  static ucontext_t caller, coroutine;
  const size_t page = (size_t)getpagesize();
  char* pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0 && getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = pages + page, .ss_size = page};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, work, 0);
  free(malloc(1));
  REQUIRE(swapcontext(&caller, &coroutine) == 0);
  say("the stack held\n");
  return 0;
}
