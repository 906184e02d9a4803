// The library has functions of its own under libc's names, and the program checks that it reaches them.
// plugin: yes
#include <unistd.h>

int mtx_lock(void* mutex);
int waitpid(int pid, int* status, int options);

#ifdef PLUGIN
// As in portable thread libraries, where success is 1.
int mtx_lock(void* mutex) {
  return mutex != NULL;
}

int waitpid(int pid, int* status, int options) {
  return *status = pid + options;
}

int execvp(const char* name, char* const arguments[]) {
  return name[0] + (arguments[0] == NULL);
}
#else
int main(void) {
  long mutex[8] = {0};
  int status = 0;
  char* none[] = {NULL};
  return mtx_lock(mutex) == 1 && waitpid(40, &status, 2) == 42 && execvp("A", none) == 'B' ? 0 : 1;
}
#endif
