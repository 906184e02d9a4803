// build: -static -pthread
#include "tests/programs/forking_server.c"
