// The registers of a thread in a ptrace stop. All that depends on the processor is here.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace libstat {

struct Registers {
  uint64_t program_counter = 0;
  uint64_t stack_pointer = 0;
  uint64_t thread_pointer = 0;
  long system_call = -1;  // the one that the thread is in
  // What a function keeps for its callers, the other general registers, and the vector registers.
  std::vector<uint64_t> callee_saved, caller_saved, vectors{};
};

// A function may use this much below the stack pointer.
inline constexpr uint64_t kRedZoneBytes = 128;

// Empty if the thread is not stopped, or is not of our word size.
std::optional<Registers> read_registers(pid_t tid);

// A few calls, such as epoll_wait, fail with EINTR after any stop (see signal(7)). This has the kernel make
// the call again, unless a signal handler runs first.
void restart_interrupted_call(pid_t tid);

}  // namespace libstat
