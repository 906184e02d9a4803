// The live blocks of a process, as its shim's shadow memory lists them.
#pragma once

#include "reporter/scan/blocks.h"
#include "reporter/scan/glibc_heap.h"
#include "shim/format/shadow.h"

namespace libstat::scan {

struct ShadowMemory {
  std::vector<Block> blocks;
  std::vector<Range> leaves;
};

ShadowMemory read_shadow_memory(const MemoryCopy& memory, uint64_t directory_address,
                                format::ShadowEncoding encoding, const GlibcHeap& glibc);

}  // namespace libstat::scan
