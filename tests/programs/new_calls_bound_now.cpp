// build: -fsized-deallocation -fno-plt -Wl,-z,now,-z,relro
// The loader binds every call before the shim starts, and makes the table read-only.
#include "tests/programs/new_calls.cpp"
