#include "shim/platform/arena.h"

#include "shim/platform/atomic.h"

namespace libstat::arena {
namespace {

constexpr size_t kBlockBytes = 256 << 10;
// Static, so that a short process needs no system call for it.
constexpr size_t kFirstBlockBytes = 32 << 10;

// The memory that it gives out follows it.
struct alignas(kAlignment) Block {
  size_t used_bytes;
};

LIBSTAT_BUFFER Block first_block[kFirstBlockBytes / sizeof(Block)];
Block* newest_block = first_block;

}  // namespace

void avoid_static_block() {
  fetch_add(first_block->used_bytes, kFirstBlockBytes);
}

void* allocate(size_t bytes) {
  bytes = round_up(bytes, kAlignment);
  Block* const known = load(newest_block);
  Block* block = known;
  size_t offset = fetch_add(block->used_bytes, bytes);
  if (sizeof(Block) + offset + bytes > (block == first_block ? kFirstBlockBytes : kBlockBytes)) {
    if ((block = static_cast<Block*>(map_sparse(kBlockBytes))) == nullptr) return nullptr;
    offset = 0;
    block->used_bytes = bytes;
    // If another thread has added one meanwhile, the rest of this one stays untouched.
    replace(newest_block, known, block);
  }
  return reinterpret_cast<char*>(block + 1) + offset;
}

}  // namespace libstat::arena
