// Loops allocate from the same few stacks again and again. If the stack is as deep as a recent one, and each
// of that one's return addresses and frame pointers is still in its place, it is that stack, and needs no
// unwinding. The caller holds stacks_lock.
#pragma once

#include <cstdint>
#include <span>

namespace libstat::recent_stacks {

// `base` is the caller's frame address. 0 if the stack is not a recent one.
uint32_t find(uintptr_t base, uint64_t code_epoch);
void remember(uintptr_t base, uint64_t code_epoch, std::span<const uintptr_t> slots, uint32_t frame_id);
void forget_all();

}  // namespace libstat::recent_stacks
