// Touches as many MiB as its argument says, and exits with 0 only if it has none.
// build: -static
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
  if (argc < 2) return 0;
  const size_t bytes = strtoul(argv[1], NULL, 10) << 20;
  free(memset(malloc(bytes), 1, bytes));
  return 7;
}
