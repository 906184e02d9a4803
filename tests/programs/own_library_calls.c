// The library has functions and variables of its own under libc's names, which must still be reached.
// plugin: yes
#include <stddef.h>

int execvp(const char* name, char* const arguments[]);
int mtx_lock(void* mutex);
int waitpid(int pid, int* status, int options);

#ifdef PLUGIN
int daemon = 7;
int pause;

double poll(double interval) {
  return 2 * interval;
}

// As ThreadSanitizer wraps it, with no version.
int pthread_cond_wait(void* condition, void* mutex) {
  return condition == mutex ? 77 : 0;
}

static int use_common_words(void) {
  pause = daemon++;
  return pause == 7 && poll(1.25) == 2.5 && pthread_cond_wait(NULL, NULL) == 77;
}

// As in portable thread libraries, where success is 1.
int mtx_lock(void* mutex) {
  return mutex != NULL;
}

int waitpid(int pid, int* status, int options) {
  return *status = pid + options;
}

int execvp(const char* name, char* const arguments[]) {
  return name[0] + (arguments[0] == NULL && use_common_words());
}
#else
int main(void) {
  long mutex[8] = {0};
  int status = 0;
  char* none[] = {NULL};
  return mtx_lock(mutex) == 1 && waitpid(40, &status, 2) == 42 && execvp("A", none) == 'B' ? 0 : 1;
}
#endif
