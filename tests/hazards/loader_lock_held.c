// kind: allocates, starts threads and forks while another thread holds each of the loader's locks
// build: -pthread -rdynamic
// exit: 0
// min-bytes: 4000000
// plugin: yes
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>

#include "tests/programs/common.h"

void hold_until_released(void);

#ifdef PLUGIN
__attribute__((constructor)) static void on_load(void) {
  hold_until_released();
}
#else
static sem_t held, released;

void hold_until_released(void) {
  churn(1000);
  sem_post(&held);
  sem_wait(&released);
}

static int visit(struct dl_phdr_info* module, size_t size, void* unused) {
  hold_until_released();
  return module || size || unused;
}

static void* iterate(void* unused) {
  dl_iterate_phdr(visit, NULL);
  return unused;
}

static void* load(void* path) {
  return dlopen(path, RTLD_NOW);
}

static void* work(void* unused) {
  churn(1000);
  churn_for(0.03);
  return unused;
}

static void work_beside(pthread_t holder) {
  sem_wait(&held);
  work(NULL);
  join(start_thread(work, NULL));
  run_in_child(work);
  sem_post(&released);
  join(holder);
}

int main(int argc, char** argv) {
  sem_init(&held, 0, 0);
  sem_init(&released, 0, 0);
  work_beside(start_thread(iterate, NULL));
  work_beside(start_thread(load, argv[argc - 1]));
  say("no deadlock\n");
  return 0;
}
#endif
