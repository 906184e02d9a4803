// kind: relies on the new-handler and on bad_alloc, in every form of operator new
// exit: 0
// min-bytes: 1000000
#include <cstdint>
#include <new>

#include "tests/programs/common.h"

static volatile size_t too_much = SIZE_MAX / 4;
static int handler_calls;

struct GaveUp : std::bad_alloc {};

static void handler() {
  churn(100);
  delete[] new char[1000];
  if (++handler_calls % 3 == 0) throw GaveUp();
}

static void attempt(auto allocate) {
  try {
    say("returned %d", allocate() != nullptr);
  } catch (const GaveUp&) {
    say("the handler gave up");
  } catch (const std::bad_alloc&) {
    say("bad_alloc");
  }
  say(" after %d calls\n", handler_calls);
}

static void every_form(auto... extra) {
  attempt([=] { return operator new(too_much, extra...); });
  attempt([=] { return operator new[](too_much, extra...); });
  attempt([=] { return operator new(too_much, extra..., std::nothrow); });
  attempt([=] { return operator new[](too_much, extra..., std::nothrow); });
}

int main() {
  for (int round = 0; round < 2; round++) {
    every_form();
    every_form(std::align_val_t{64});
    std::set_new_handler(handler);
  }
}
