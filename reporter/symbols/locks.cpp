#include "reporter/symbols/locks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "reporter/model/findings.h"
#include "reporter/model/sync.h"
#include "shim/format/locks.h"

namespace libstat {
namespace {

// Only the longest futex waits are worth a look at their symbols.
constexpr size_t kMostFutexesNamed = 256;
constexpr size_t kFutexFramesRead = 8;

// "RawMutex::lock_slow" is " raw mutex lock slow ".
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  bool after_lower = false;
  for (const unsigned char letter : without_template_arguments(name)) {
    if (after_lower && std::isupper(letter) != 0) words += ' ';
    words += std::isalpha(letter) != 0 ? static_cast<char>(std::tolower(letter)) : ' ';
    after_lower = std::islower(letter) != 0;
  }
  return words + ' ';
}

// Empty if the name does not tell.
std::optional<bool> names_a_lock(const std::optional<std::string>& name) {
  const std::string words = spaced_words(name.value_or(""));
  const auto has_word = [&](const char* word) {
    return words.find(fmt::format(" {} ", word)) != std::string::npos;
  };
  constexpr const char* kIdleWords[] = {"cond",  "condvar", "condition", "sem",  "semaphore", "barrier",
                                        "latch", "once",    "event",     "recv", "free"};
  constexpr const char* kLockWords[] = {"lock", "mutex", "rwlock", "spinlock"};
  if (std::any_of(std::begin(kIdleWords), std::end(kIdleWords), has_word)) return false;
  if (std::any_of(std::begin(kLockWords), std::end(kLockWords), has_word)) return true;
  return std::nullopt;
}

bool is_named_as_lock(const Stacks& stacks, const Lock& futex, Symbolizer& symbolizer) {
  for (const Frame* frame : symbolizer.stack(stacks, futex.stack, kFutexFramesRead)) {
    if (const auto is_lock = names_a_lock(frame->function)) return *is_lock;
  }
  return names_a_lock(symbolizer.data_symbol(stacks, futex.location)).value_or(false);
}

// GCC names the lock of `omp critical(x)` ".gomp_critical_user_x", and clang adds ".var".
std::string critical_section_name(std::string_view symbol) {
  constexpr std::string_view kPrefix = ".gomp_critical_user_";
  symbol.remove_prefix(symbol.starts_with(kPrefix) ? kPrefix.size() : symbol.size());
  const std::string_view name = symbol.substr(0, symbol.find('.'));
  return name.empty() ? "omp critical" : fmt::format("omp critical ({})", name);
}

}  // namespace

Run with_futex_locks(Run run, SymbolOptions options) {
  std::vector<std::pair<Process*, Lock*>> futexes;
  for (Process& process : run.processes) {
    for (Lock& lock : process.stacks.locks) {
      if (lock.kind == format::SyncKind::futex && lock.address) futexes.emplace_back(&process, &lock);
    }
  }
  std::stable_sort(futexes.begin(), futexes.end(), [](const auto& a, const auto& b) {
    return a.second->wait_seconds > b.second->wait_seconds;
  });
  futexes.resize(std::min(futexes.size(), kMostFutexesNamed));

  options.skip.clear();
  options.skip_known_wrappers = false;
  Symbolizer symbolizer(std::move(options));
  for (const auto& [process, futex] : futexes) {
    futex->contended = is_named_as_lock(process->stacks, *futex, symbolizer);
    if (futex->contended) judge(*process, {process, 1});
  }
  judge(run, run.processes);
  return run;
}

RankedLocks rank_locks(const Run& run) {
  std::vector<RankedLock> all;
  for (const Process& process : run.processes) {
    for (const Lock& lock : process.stacks.locks) {
      if (lock.wait_count > 0) all.push_back({&process, &lock});
    }
  }
  std::stable_sort(all.begin(), all.end(), [](const RankedLock& a, const RankedLock& b) {
    return a.lock->wait_seconds > b.lock->wait_seconds;
  });
  RankedLocks locks;
  for (const RankedLock& ranked : all)
    (ranked.lock->contended ? locks.contended : locks.idle).push_back(ranked);
  return locks;
}

std::string lock_name(const RankedLock& ranked, Symbolizer& symbolizer) {
  const Lock& lock = *ranked.lock;
  const std::string_view kind = sync_figures(lock.kind).name;
  const Stacks& stacks = ranked.process->stacks;
  if (!lock.address) {
    const std::string place =
        lock.made_at ? " made in " + frame_label(symbolizer.culprit(stacks, lock.made_at)) : "";
    return fmt::format("(every other {}{})", kind, place);
  }
  const bool is_open_mp = (lock.flags & format::kOpenMp) != 0;
  if (is_open_mp && lock.kind == format::SyncKind::barrier) return "omp barrier";
  const std::optional<std::string> symbol = symbolizer.data_symbol(stacks, lock.location);
  if ((lock.flags & format::kCriticalSection) != 0) return critical_section_name(symbol.value_or(""));
  return symbol.value_or(fmt::format("{} at {:#x}", is_open_mp ? "omp lock" : kind, *lock.address));
}

}  // namespace libstat
