#pragma once

#include "reporter/model/run.h"

namespace libstat {

struct RssPart {
  const char* key;
  std::optional<uint64_t> MemoryPoint::*bytes;
};

// All but "other", which is what these leave.
inline constexpr RssPart kRssParts[] = {
    {"live", &MemoryPoint::live_bytes},         {"slop", &MemoryPoint::slop_bytes},
    {"retained", &MemoryPoint::retained_bytes}, {"mapped", &MemoryPoint::mapped_bytes},
    {"file", &MemoryPoint::file_bytes},         {"profiler", &MemoryPoint::profiler_bytes},
};

}  // namespace libstat
