// A parent that forks with 30 MB, and what becomes of those. Prints the true peak of the whole tree.
// usage: inheritance keep|free|replace|swap FORKS, where each fork adds 10 MB once the parent has acted.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MB = 1000 * 1000, PAUSE_US = 50 * 1000 };

static void wait_for_close(int ends[2]) {
  char byte;
  close(ends[1]);
  if (read(ends[0], &byte, 1) != 0) abort();
}

int main(int argc, char** argv) {
  int acted[2];
  int grown[2];
  if (argc != 3 || pipe(acted) != 0 || pipe(grown) != 0) return 2;
  const int forks = atoi(argv[2]);
  void* block = malloc(30 * MB);
  for (int i = 0; i < forks; i++) {
    if (fork() != 0) continue;
    wait_for_close(acted);
    void* own = malloc(10 * MB);
    wait_for_close(grown);
    usleep(PAUSE_US);
    free(own);
    _exit(0);
  }
  usleep(PAUSE_US);
  // A swap allocates first, so the parent's heap never falls below what it forked with.
  const int swaps = strcmp(argv[1], "swap") == 0;
  const int replaces = strcmp(argv[1], "replace") == 0;
  void* next = swaps ? malloc(30 * MB) : NULL;
  if (strcmp(argv[1], "keep") != 0) {
    free(block);
    block = replaces ? malloc(20 * MB) : next;
  }
  close(acted[1]);
  close(grown[1]);
  while (wait(NULL) > 0) {
  }
  if (!replaces) free(block);
  dprintf(STDOUT_FILENO, "%d\n", (30 + 10 * forks + 30 * swaps + 20 * replaces) * MB);
  return 0;
}
