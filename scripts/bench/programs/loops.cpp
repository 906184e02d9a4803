// Usage: loops KIND THREADS STEPS [LOW HIGH]
// Runs STEPS rounds of one kind of call, shared between THREADS threads, on blocks of LOW to HIGH bytes.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

long steps;
size_t low_bytes = 16;
size_t range_bytes = 256;

class Random {
 public:
  uint64_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return state_ >> 32;
  }
  size_t size() { return low_bytes + (next() * range_bytes >> 32); }

 private:
  uint64_t state_ = 1;
};

// `renew` gives up a block, which may be null, for a new one.
void renew_at_random(auto renew, auto release) {
  std::vector<void*> slots(1024);
  const size_t mask = slots.size() - 1;
  Random random;
  for (long i = 0; i < steps; i++) {
    void*& slot = slots[random.next() & mask];
    slot = renew(slot, random.size());
    *static_cast<char*>(slot) = 1;
  }
  for (void* block : slots) release(block);
}

void pairs(auto allocate, auto release) {
  renew_at_random([=](void* old, size_t size) { return release(old), allocate(size); }, release);
}

constexpr auto kFree = [](void* block) { free(block); };
constexpr std::align_val_t kAlignment{64};

// Threads swap whole batches, so most blocks are freed by a thread that did not allocate them.
void cross_thread() {
  using Batch = std::vector<void*>;
  static std::atomic<Batch*> posted = new Batch(256);
  auto* batch = new Batch(256);
  Random random;
  for (long i = 0; i < steps; i += 256) {
    for (void*& block : *batch) {
      free(block);
      block = malloc(random.size());
    }
    batch = posted.exchange(batch);
  }
}

// The heap only grows, so every call sets a new peak.
void grow() {
  Random random;
  for (long i = 0; i < steps; i++) {
    const size_t size = random.size();
    memset(malloc(size), 1, size);
  }
}

void map_and_unmap() {
  for (long i = 0; i < steps; i++) {
    void* mapping = mmap(nullptr, low_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *static_cast<char*>(mapping) = 1;
    munmap(mapping, low_bytes);
  }
}

void short_threads() {
  for (long i = 0; i < steps; i++) std::thread([] { free(malloc(100)); }).join();
}

void forks() {
  for (long i = 0; i < steps; i++) {
    if (fork() == 0) _exit(malloc(100) == nullptr ? 1 : 0);
    wait(nullptr);
  }
}

void forks_and_execs() {
  for (long i = 0; i < steps; i++) {
    if (fork() == 0) _exit(execl("/bin/true", "true", nullptr));
    wait(nullptr);
  }
}

void spawns() {
  char path[] = "/bin/true";
  char* const arguments[] = {path, nullptr};
  for (long i = 0; i < steps; i++) {
    if (posix_spawn(nullptr, path, nullptr, nullptr, arguments, environ) != 0) exit(1);
    wait(nullptr);
  }
}

const std::map<std::string, void (*)()> kKinds = {
    {"malloc", [] { pairs([](size_t size) { return malloc(size); }, kFree); }},
    {"calloc", [] { pairs([](size_t size) { return calloc(1, size); }, kFree); }},
    {"realloc", [] { renew_at_random([](void* old, size_t size) { return realloc(old, size); }, kFree); }},
    {"aligned_alloc", [] { pairs([](size_t size) { return aligned_alloc(64, size); }, kFree); }},
    {"posix_memalign",
     [] {
       pairs(
           [](size_t size) {
             void* block;
             return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
           },
           kFree);
     }},
    {"new",
     [] {
       pairs([](size_t size) { return operator new(size); }, [](void* block) { operator delete(block); });
     }},
    {"aligned_new",
     [] {
       pairs([](size_t size) { return operator new(size, kAlignment); },
             [](void* block) { operator delete(block, kAlignment); });
     }},
    {"cross_thread", cross_thread},
    {"grow", grow},
    {"mmap", map_and_unmap},
    {"threads", short_threads},
    {"fork", forks},
    {"fork+exec", forks_and_execs},
    {"spawn", spawns}};

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4 || !kKinds.contains(argv[1]) || atoi(argv[2]) < 1) {
    fputs("usage: loops KIND THREADS STEPS [LOW HIGH]\n", stderr);
    return 2;
  }
  const int thread_count = atoi(argv[2]);
  steps = atol(argv[3]) / thread_count;
  if (argc > 5) {
    low_bytes = atol(argv[4]);
    range_bytes = atol(argv[5]) - low_bytes;
  }
  const auto body = kKinds.find(argv[1])->second;
  std::vector<std::jthread> others;
  for (int i = 1; i < thread_count; i++) others.emplace_back(body);
  body();
}
