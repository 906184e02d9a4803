// Usage: mutate LAST_INPUT TRACE...
// Feeds the fuzz target a fixed series of damaged copies of each trace. After a fault, LAST_INPUT holds its
// cause.
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "reporter/files.h"
#include "tests/fuzz/target.h"

namespace {

constexpr int kMutantsPerTrace = 500;

// Most of a trace is zeros, so damage goes to the words that are in use.
std::string mutant_of(const std::string& trace, std::mt19937_64& random) {
  std::vector<uint64_t> words(trace.size() / sizeof(uint64_t));
  std::memcpy(words.data(), trace.data(), words.size() * sizeof(uint64_t));
  std::vector<size_t> used;
  for (size_t i = 1; i + 1 < words.size(); i++) {
    if (words[i] != 0) used.push_back(i);
  }
  const auto pick = [&]() -> uint64_t& {
    return words[used[random() % used.size()] + (random() % 8 == 0 ? 1 : 0)];
  };
  for (uint64_t changes = uint64_t{1} << (random() % 7); changes > 0; changes--) {
    uint64_t& word = pick();
    const uint64_t choices[] = {0,
                                UINT64_MAX,
                                uint64_t{1} << 60,
                                random(),
                                random() >> (random() % 64),
                                pick(),
                                word ^ (uint64_t{1} << (random() % 64)),
                                word + random() % 64 - 32};
    word = choices[random() % std::size(choices)];
  }
  const size_t size = words.size() * sizeof(uint64_t);
  return {reinterpret_cast<const char*>(words.data()), random() % 8 == 0 ? random() % size : size};
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 2; i < argc; i++) {
    const std::string trace = libstat::read_file(argv[i]);
    std::mt19937_64 random(i);
    for (int count = 0; count < kMutantsPerTrace; count++) {
      const std::string mutant = count == 0 ? trace : mutant_of(trace, random);
      std::remove(argv[1]);
      libstat::write_file(argv[1], mutant);
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(mutant.data()), mutant.size());
    }
  }
  std::printf("%d damaged traces were read without a fault\n", (argc - 2) * kMutantsPerTrace);
  return argc > 2 ? 0 : 2;
}
