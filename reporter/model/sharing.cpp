#include "reporter/model/sharing.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace libstat {

std::vector<std::vector<SharedHeap>> find_shared_heaps(std::span<const Process> processes) {
  std::unordered_map<uint32_t, size_t> index_of_id;
  std::vector<std::optional<size_t>> forker(processes.size());
  for (size_t i = 0; i < processes.size(); i++) {
    const auto parent =
        processes[i].parent_id ? index_of_id.find(*processes[i].parent_id) : index_of_id.end();
    if (processes[i].forked && parent != index_of_id.end()) forker[i] = parent->second;
    index_of_id[processes[i].id] = i;
  }
  const auto end_of = [&](size_t i) { return processes[i].last_seen_seconds; };
  const auto shared_by = [&](size_t i) {
    return forker[i] ? processes[i].figures[Figure::inherited_bytes].value_or(0) : 0;
  };

  // Of each process and the forks below it, the one that ends last.
  std::vector<size_t> heir(processes.size());
  std::iota(heir.begin(), heir.end(), 0);
  for (size_t i = processes.size(); i-- > 0;) {
    if (forker[i] && end_of(heir[i]) > end_of(heir[*forker[i]])) heir[*forker[i]] = heir[i];
  }

  std::vector<std::vector<SharedHeap>> shared(processes.size());
  for (size_t i = 0; i < processes.size(); i++) {
    if (!forker[i]) continue;
    shared[i].push_back({processes[i].start_seconds, shared_by(i)});
    for (auto elder = forker[i]; elder && heir[*elder] == i; elder = forker[*elder]) {
      const SharedHeap before = shared[i].back();
      shared[i].push_back(
          {std::max(before.seconds, end_of(*elder)), std::min(before.bytes, shared_by(*elder))});
    }
  }
  return shared;
}

}  // namespace libstat
