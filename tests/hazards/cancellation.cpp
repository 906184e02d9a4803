// kind: threads cancelled in a condition wait, and with a request pending while they allocate
// build: -pthread
// exit: 0
// min-bytes: 3000000

// Neither malloc nor a mutex call is a cancellation point, so the loop must run to its end.
#include <pthread.h>
#include <atomic>
#include <cstdio>
#include <cstdlib>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static std::atomic<int> unwound, rounds;

struct Held {
  Held() { pthread_mutex_lock(&lock); }
  ~Held() { pthread_mutex_unlock(&lock); }
};
struct Farewell {
  ~Farewell() {
    std::free(std::malloc(500000));
    unwound++;
  }
};

static void* waiter(void*) {
  Farewell f;
  Held h;
  for (;;) pthread_cond_wait(&never, &lock);
}

static void* pending(void*) {
  Farewell f;
  pthread_cancel(pthread_self());
  for (int i = 0; i < 20000; i++) {
    Held h;
    std::free(std::malloc(100));
    rounds++;
  }
  pthread_testcancel();
  return nullptr;
}

int main() {
  pthread_t t;
  void *first, *second;
  if (pthread_create(&t, nullptr, waiter, nullptr)) return 1;
  pthread_cancel(t);
  pthread_join(t, &first);
  if (pthread_create(&t, nullptr, pending, nullptr)) return 1;
  pthread_join(t, &second);
  std::printf("cancelled %d %d, unwound %d, rounds %d\n", first == PTHREAD_CANCELED,
              second == PTHREAD_CANCELED, unwound.load(), rounds.load());
}
