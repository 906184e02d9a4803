// All that a scan needs of a process, taken while it is stopped.
#pragma once

#include "reporter/scan/memory_copy.h"
#include "reporter/scan/memory_map.h"
#include "reporter/tracing/pause.h"

namespace libstat::scan {

struct LoadedModule {
  std::string path;
  Range extent;  // its zeroed data included, which no mapping names
};

struct Snapshot {
  // Does what can be done before the process is stopped.
  void prepare(pid_t pid);
  void take(const StoppedProcess& process, const std::vector<Mapping>& all_mappings, const FileId& trace);

  // The shared libraries.
  [[nodiscard]] std::vector<LoadedModule> modules() const;

  std::vector<Mapping> mappings;  // but those of the trace
  std::vector<Registers> threads;
  std::vector<uint64_t> epoll_data;  // often the only pointer to a connection
  RangeSet pages;                    // those that can hold a pointer
  MemoryCopy memory;
};

}  // namespace libstat::scan
