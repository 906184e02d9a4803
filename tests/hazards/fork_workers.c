// kind: pre-fork server whose workers allocate and call exit without exec
// exit: 0
// min-bytes: 2000000

// Each of the three workers frees an inherited block and requests a further 3000000 bytes.
#include "tests/programs/common.h"

int main(void) {
  char* table = malloc(1000000);
  if (!table) return 1;
  memset(table, 10, 1000000);
  for (int w = 0; w < 3; w++) {
    fflush(stdout);
    pid_t pid = fork();
    if (pid < 0) return 1;
    if (pid == 0) {
      int code = table[999999] + w;
      free(table);
      churn(3000);
      exit(code);
    }
    int st;
    if (waitpid(pid, &st, 0) != pid) return 1;
    printf("worker %d: wait status %d\n", w, st);
  }
  churn(1000);
  free(table);
  return 0;
}
