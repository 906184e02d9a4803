// kind: allocates in thread-local destructors and in every round of key destructors
// build: -pthread
// exit: 0
// min-bytes: 40000000
#include <atomic>

#include "tests/programs/common.h"

static pthread_key_t key;
static std::atomic<int> destructors;

struct Cache {
  char* block = new char[1000];
  ~Cache() {
    delete[] block;
    churn(100);
    destructors++;
  }
};

static void rearm(void* value) {
  churn(100);
  destructors++;
  pthread_setspecific(key, value);
}

static void* body(void* leaves_early) {
  thread_local Cache cache;
  pthread_setspecific(key, cache.block);
  if (leaves_early) pthread_exit(nullptr);
  return nullptr;
}

int main() {
  pthread_key_create(&key, rearm);
  for (int round = 0; round < 20; round++) {
    pthread_t threads[4];
    for (long i = 0; i < 4; i++) threads[i] = start_thread(body, reinterpret_cast<void*>(i % 2));
    for (const pthread_t thread : threads) join(thread);
  }
  say("%d destructors ran\n", destructors.load());
}
