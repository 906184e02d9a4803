#include "shim/platform/seccomp.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <bit>
#include <span>

#include "shim/format/placement.h"
#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"
#include "shim/platform/pages.h"

namespace libstat::seccomp {
namespace {

using Filter = std::span<const sock_filter>;

// Static, because an earlier filter may forbid mmap. What does not fit counts as forbidding everything.
constexpr unsigned kMaxFilters = 64;
LIBSTAT_BUFFER sock_filter instructions[2 * BPF_MAXINSNS];
size_t instruction_count;
LIBSTAT_BUFFER Filter filters[kMaxFilters];
unsigned filter_count;
constexpr sock_filter kAllowAll[] = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

struct Use {
  long number;
  std::array<long, 6> arguments{};
};
constexpr long kSomeDescriptor = 3;
// Every call that the shim makes in a trace that exists, with the arguments that a filter may look at.
// clang-format off
constexpr Use kUses[] = {
    {SYS_brk}, {SYS_clock_gettime}, {SYS_close}, {SYS_futex}, {SYS_getcwd}, {SYS_geteuid}, {SYS_getpid},
    {SYS_getppid}, {SYS_getrusage}, {SYS_gettid}, {SYS_lseek}, {SYS_mincore}, {SYS_mprotect}, {SYS_mremap},
    {SYS_munmap}, {SYS_munlock}, {SYS_newfstatat}, {SYS_pread64}, {SYS_prlimit64}, {SYS_read},
    {SYS_rt_sigaction}, {SYS_rt_sigqueueinfo}, {SYS_rt_tgsigqueueinfo}, {SYS_fcntl, {kSomeDescriptor, F_GETFL}},
    {SYS_readlinkat}, {SYS_rt_sigpending}, {SYS_rt_sigprocmask}, {SYS_rt_sigtimedwait}, {SYS_sched_getaffinity},
    {SYS_tgkill}, {SYS_writev, {kSomeDescriptor}}, {SYS_prctl, {PR_GET_NAME}},
    {SYS_openat, {AT_FDCWD, 0, format::kTraceOpenFlags}}, {SYS_fcntl, {kSomeDescriptor, F_OFD_SETLK}},
    {SYS_mmap, {0, 0, PROT_READ | PROT_WRITE, MAP_SHARED, kSomeDescriptor}},
    {SYS_madvise, {0, 0, MADV_WIPEONFORK}}, {SYS_madvise, {0, 0, MADV_NOHUGEPAGE}},
};
// clang-format on

uint32_t calculate(uint16_t code, uint32_t a, uint32_t operand) {
  switch (BPF_OP(code)) {
    case BPF_ADD:
      return a + operand;
    case BPF_SUB:
      return a - operand;
    case BPF_MUL:
      return a * operand;
    case BPF_DIV:
      return operand == 0 ? 0 : a / operand;
    case BPF_AND:
      return a & operand;
    case BPF_OR:
      return a | operand;
    case BPF_XOR:
      return a ^ operand;
    case BPF_LSH:
      return a << (operand % 32);
    case BPF_RSH:
      return a >> (operand % 32);
    default:
      return -a;
  }
}

uint32_t jump_distance(const sock_filter& step, uint32_t a, uint32_t operand) {
  switch (BPF_OP(step.code)) {
    case BPF_JA:
      return step.k;
    case BPF_JEQ:
      return a == operand ? step.jt : step.jf;
    case BPF_JGT:
      return a > operand ? step.jt : step.jf;
    case BPF_JGE:
      return a >= operand ? step.jt : step.jf;
    default:
      return (a & operand) != 0 ? step.jt : step.jf;
  }
}

// Classic BPF, as far as the kernel accepts it for seccomp.
uint32_t verdict(Filter filter, const seccomp_data& call) {
  const auto words = std::bit_cast<std::array<uint32_t, sizeof call / 4>>(call);
  uint32_t a = 0;
  uint32_t x = 0;
  uint32_t scratch[BPF_MEMWORDS] = {};
  for (size_t next = 0; next < filter.size();) {
    const sock_filter& step = filter[next++];
    const uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
    uint32_t& cell = scratch[step.k % BPF_MEMWORDS];
    uint32_t loaded = step.k;
    if (BPF_MODE(step.code) == BPF_ABS) loaded = words[step.k / 4 % words.size()];
    if (BPF_MODE(step.code) == BPF_MEM) loaded = cell;
    if (BPF_MODE(step.code) == BPF_LEN) loaded = sizeof call;
    switch (BPF_CLASS(step.code)) {
      case BPF_LD:
        a = loaded;
        break;
      case BPF_LDX:
        x = loaded;
        break;
      case BPF_ST:
        cell = a;
        break;
      case BPF_STX:
        cell = x;
        break;
      case BPF_ALU:
        a = calculate(step.code, a, operand);
        break;
      case BPF_JMP:
        next += jump_distance(step, a, operand);
        break;
      case BPF_RET:
        return BPF_RVAL(step.code) == BPF_A ? a : step.k;
      default:
        (BPF_MISCOP(step.code) == BPF_TAX ? x = a : a = x);
    }
  }
  return SECCOMP_RET_KILL_PROCESS;
}

}  // namespace

bool permits(long number, const std::array<long, 6>& arguments) {
  for (size_t i = 0; inherited_refusals >> i != 0 && i < std::size(kUses); i++) {
    if ((inherited_refusals >> i & 1) != 0 && kUses[i].number == number) return false;
  }
  seccomp_data call{static_cast<int>(number), arch::kAuditArch, 0, {}};
  std::copy(arguments.begin(), arguments.end(), call.args);
  const unsigned count = load(filter_count);
  return count <= kMaxFilters && std::all_of(filters, filters + count, [&](Filter filter) {
           const uint32_t answer = verdict(filter, call);
           const uint32_t action = answer & SECCOMP_RET_ACTION_FULL;
           // A call that merely fails does no harm.
           return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
                  (action == SECCOMP_RET_ERRNO && answer != action);
         });
}

uint64_t refused_calls() {
  uint64_t refused = 0;
  for (size_t i = 0; i < std::size(kUses); i++)
    refused |= permits(kUses[i].number, kUses[i].arguments) ? 0 : uint64_t{1} << i;
  return refused;
}

void inherit(uint64_t refused) {
  inherited_refusals = refused;
  confined = true;
}

unsigned remember(const sock_fprog* filter) {
  Filter copy;
  if (filter != nullptr) {
    const size_t first = fetch_add(instruction_count, filter->len);
    if (first + filter->len <= std::size(instructions)) {
      std::copy_n(filter->filter, filter->len, instructions + first);
      copy = {instructions + first, filter->len};
    }
  }
  const unsigned handle = fetch_add(filter_count, 1);
  if (handle < kMaxFilters) filters[handle] = copy;
  store(confined, true);
  return handle;
}

void forget(unsigned handle) {
  if (handle < kMaxFilters) filters[handle] = kAllowAll;
}

}  // namespace libstat::seccomp
