// build: -pthread -O2
// Usage: lock_blame FORM. slow_holder() holds a lock for long, and frequent_taker() takes it often and
// briefly. It is optimised further than the others, so that an unlock may be a tail call.
#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "tests/programs/common.h"

namespace {

constexpr int kRounds = 4;
constexpr int kTakerCount = 2;
constexpr int kHoldMicroseconds = 150'000;
constexpr size_t kBucketCount = 3;

const char* form;
std::atomic<bool> is_done;
std::atomic<size_t> round_number;

}  // namespace

pthread_mutex_t plain_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t recursive_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_cond_t never_signalled = PTHREAD_COND_INITIALIZER;
pthread_spinlock_t spin_lock;
std::mutex standard_mutex;
std::shared_mutex shared_mutex;
pthread_mutex_t static_buckets[kBucketCount];
pthread_mutex_t* heap_buckets;

#ifdef __clang__
#define KEPT_APART extern "C" __attribute__((noinline))
#else
#define KEPT_APART extern "C" __attribute__((noipa))
#endif

KEPT_APART void make_buckets() {
  heap_buckets = static_cast<pthread_mutex_t*>(calloc(kBucketCount, sizeof *heap_buckets));
  for (size_t i = 0; i < kBucketCount; i++) REQUIRE(pthread_mutex_init(&heap_buckets[i], nullptr) == 0);
}

KEPT_APART pthread_mutex_t* chosen_mutex() {
  if (is(form, "static_buckets")) return &static_buckets[round_number % kBucketCount];
  if (is(form, "heap_buckets")) return &heap_buckets[round_number % kBucketCount];
  return is(form, "recursive") ? &recursive_mutex : &plain_mutex;
}

KEPT_APART void take_again() {
  pthread_mutex_lock(&recursive_mutex);
  REQUIRE(pthread_mutex_unlock(&recursive_mutex) == 0);
}

KEPT_APART void slow_holder() {
  if (is(form, "std_mutex")) {
    const std::lock_guard guard(standard_mutex);
    usleep(kHoldMicroseconds);
  } else if (is(form, "writer")) {
    const std::unique_lock guard(shared_mutex);
    usleep(kHoldMicroseconds);
  } else if (is(form, "reader")) {
    const std::shared_lock guard(shared_mutex);
    usleep(kHoldMicroseconds);
  } else if (is(form, "spin")) {
    pthread_spin_lock(&spin_lock);
    usleep(kHoldMicroseconds);
    pthread_spin_unlock(&spin_lock);
  } else {
    pthread_mutex_t* mutex = chosen_mutex();
    pthread_mutex_lock(mutex);
    usleep(kHoldMicroseconds);
    if (is(form, "recursive")) take_again();
    pthread_mutex_unlock(mutex);
  }
}

// The mutex is free again only inside the condition wait. By the unlock, nobody is waiting.
KEPT_APART void slow_holder_that_waits() {
  pthread_mutex_lock(&plain_mutex);
  usleep(kHoldMicroseconds);
  timespec deadline;
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_nsec += 20'000'000;
  if (deadline.tv_nsec >= 1'000'000'000) deadline = {deadline.tv_sec + 1, 0};
  pthread_cond_clockwait(&never_signalled, &plain_mutex, CLOCK_MONOTONIC, &deadline);
}

KEPT_APART void frequent_taker() {
  if (is(form, "std_mutex")) {
    const std::lock_guard guard(standard_mutex);
  } else if (is(form, "writer")) {
    const std::shared_lock guard(shared_mutex);
  } else if (is(form, "reader")) {
    const std::unique_lock guard(shared_mutex);
  } else if (is(form, "spin")) {
    pthread_spin_lock(&spin_lock);
    pthread_spin_unlock(&spin_lock);
  } else {
    pthread_mutex_t* mutex = chosen_mutex();
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
  }
}

// Comes and goes beside the slow reader, and keeps nobody waiting.
KEPT_APART void* quick_reader(void* unused) {
  for (; !is_done; usleep(500)) const std::shared_lock guard(shared_mutex);
  return unused;
}

KEPT_APART void* take_often(void* unused) {
  pthread_setname_np(pthread_self(), "taker");
  for (; !is_done; usleep(200)) frequent_taker();
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  form = argv[1];
  pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
  make_buckets();
  std::vector<pthread_t> threads(kTakerCount);
  for (pthread_t& thread : threads) thread = start_thread(take_often, nullptr);
  if (is(form, "reader")) threads.push_back(start_thread(quick_reader, nullptr));
  for (; round_number < kRounds; round_number++) {
    if (is(form, "condition")) {
      slow_holder_that_waits();
      pthread_mutex_unlock(&plain_mutex);
    } else {
      slow_holder();
    }
    usleep(10'000);
  }
  is_done = true;
  for (const pthread_t thread : threads) join(thread);
  return 0;
}
