#include "reporter/symbols/locks.h"

#include <fmt/core.h>

#include <algorithm>

#include "reporter/model/sync.h"

namespace libstat {
namespace {

// Only the longest futex waits are worth a look at their symbols.
constexpr size_t kMostFutexesNamed = 32;

// What the innermost frames say that a futex is for, where they are those of Rust's standard library.
std::optional<bool> is_lock_by_waiter(const Stacks& stacks, StackId stack, Symbolizer& symbolizer) {
  constexpr size_t kInnermostFrames = 8;
  for (const Frame* frame : symbolizer.stack(stacks, stack, kInnermostFrames)) {
    const auto names = [&](const char* word) {
      return frame->function && frame->function->find(word) != std::string::npos;
    };
    if (names("lock_contended") || names("read_contended") || names("write_contended")) return true;
    if (names("Condvar") || names("Parker") || names("thread::park")) return false;
  }
  return std::nullopt;
}

}  // namespace

std::vector<RankedLock> rank_locks(const Run& run) {
  std::vector<RankedLock> locks;
  for (const Process& process : run.processes) {
    for (const Lock& lock : process.stacks.locks) {
      if (lock.wait_count > 0) locks.push_back({&process, &lock, lock.contended});
    }
  }
  std::stable_sort(locks.begin(), locks.end(), [](const RankedLock& a, const RankedLock& b) {
    return a.lock->wait_seconds > b.lock->wait_seconds;
  });
  SymbolOptions with_wrappers;
  with_wrappers.skip_known_wrappers = false;
  Symbolizer symbolizer(with_wrappers);
  size_t futex_count = 0;
  for (RankedLock& ranked : locks) {
    if (ranked.lock->kind != format::SyncKind::futex || ++futex_count > kMostFutexesNamed) continue;
    ranked.contended =
        is_lock_by_waiter(ranked.process->stacks, ranked.lock->stack, symbolizer).value_or(ranked.contended);
  }
  std::stable_partition(locks.begin(), locks.end(),
                        [](const RankedLock& ranked) { return ranked.contended; });
  return locks;
}

std::string lock_name(const RankedLock& ranked, Symbolizer& symbolizer) {
  const Lock& lock = *ranked.lock;
  const std::string_view kind = sync_figures(lock.kind).name;
  if (!lock.address) return fmt::format("(every other {})", kind);
  return symbolizer.data_symbol(ranked.process->stacks, lock.location)
      .value_or(fmt::format("{} at {:#x}", kind, *lock.address));
}

}  // namespace libstat
