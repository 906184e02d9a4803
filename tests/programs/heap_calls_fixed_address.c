// build: -fno-pie -no-pie
// Taking the address of malloc gives this program a symbol with a value, though it defines no malloc.
#include "tests/programs/heap_calls.c"
