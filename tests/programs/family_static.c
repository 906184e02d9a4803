// build: -static -pthread
#include "tests/programs/family.c"
