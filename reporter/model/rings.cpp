#include <algorithm>

#include "reporter/model/hang.h"

namespace libstat {

// A depth-first search, with a stack of its own since a chain of threads may be long.
std::vector<std::vector<size_t>> find_rings(const std::vector<std::vector<size_t>>& waits_for) {
  enum class Mark { unseen, on_path, done };
  std::vector<Mark> marks(waits_for.size(), Mark::unseen);
  std::vector<size_t> edges_followed(waits_for.size());
  std::vector<std::vector<size_t>> rings;
  std::vector<size_t> path;
  for (size_t start = 0; start < waits_for.size(); start++) {
    if (marks[start] == Mark::unseen) path.push_back(start);
    while (!path.empty()) {
      const size_t node = path.back();
      if (edges_followed[node] == waits_for[node].size()) {
        marks[node] = Mark::done;
        path.pop_back();
        continue;
      }
      marks[node] = Mark::on_path;
      const size_t next = waits_for[node][edges_followed[node]++];
      if (marks[next] == Mark::unseen) path.push_back(next);
      if (marks[next] != Mark::on_path) continue;
      const auto first = std::find(path.rbegin(), path.rend(), next).base() - 1;
      for (const size_t member : rings.emplace_back(first, path.end())) marks[member] = Mark::done;
      path.erase(first, path.end());
    }
  }
  return rings;
}

}  // namespace libstat
