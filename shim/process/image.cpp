#include "shim/process/image.h"

#include <optional>
#include <utility>

#include "shim/folding/tenant.h"
#include "shim/format/placement.h"
#include "shim/heap/allocator.h"
#include "shim/heap/counting.h"
#include "shim/heap/sampler.h"
#include "shim/memory/mapping_survey.h"
#include "shim/memory/other_survey.h"
#include "shim/platform/per_image.h"
#include "shim/platform/proc.h"
#include "shim/platform/seccomp.h"
#include "shim/platform/time_namespace.h"
#include "shim/process/children.h"
#include "shim/process/environment.h"
#include "shim/process/limits.h"
#include "shim/process/threads.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/timeline.h"
#include "shim/timeline/usage.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/file.h"

namespace libstat::image {
namespace {

using format::kUnknown;
using format::ProcessRecord;
using format::StackMode;

constexpr size_t kMaxCommandBytes = 32 << 10;
// Of /proc/PID/stat.
constexpr int kStartTimeField = 22, kBreakStartField = 47;

struct Inheritance {
  threads::Balance balance;
  int64_t large_bytes;
  // Just before the fork. The child may not get a CPU until its parent has gone.
  uint64_t time_ns = now_ns();
  uint64_t boot_ticks = kUnknown;
};
// The parent counts on while its child starts, so the child cannot read these from the trace.
constinit thread_local std::optional<Inheritance> inheritance;

const char* setting(std::string_view name) {
  const char* value = environment::find(environment::variables(), name);
  return value == nullptr ? "" : value;
}

bool open_run() {
  const std::string_view run = setting(format::kRunVariable);
  if (!run.empty()) return trace::join(run);
  const uint32_t flags = (setting("LIBSTAT_CHILDREN") == std::string_view("0") ? format::kFirstPidOnly : 0U) |
                         (setting("LIBSTAT_ARGS") == std::string_view("0") ? format::kNoArguments : 0U);
  const char* program = environment::arguments()[0];
  return trace::create(setting("LIBSTAT_OUTPUT"), program == nullptr ? "" : program, flags);
}

// Returns the format::ProcessFlag bits that follow from it.
uint32_t choose_stacks() {
  const std::string_view stacks = setting("LIBSTAT_STACKS");
  const uint64_t interval_bytes = first_number(stacks);
  if (stacks == "all" || stacks == "off") {
    trace::identity.stack_mode = stacks == "all" ? StackMode::all : StackMode::off;
  } else if (stacks.find_first_not_of("0123456789") == std::string_view::npos && interval_bytes > 0 &&
             interval_bytes <= INT64_MAX) {
    trace::identity.stack_mode = interval_bytes == 1 ? StackMode::all : StackMode::interval;
    trace::identity.interval_bytes = interval_bytes;
  } else if (!stacks.empty() && stacks != "auto") {
    return format::kBadSetting;
  }
  return 0;
}

uint64_t pid_namespace() {
  // The link reads "pid:[INODE]", and reading it is cheaper than following it.
  char link[32];
  const long size = Kernel::call(SYS_readlinkat, AT_FDCWD, "/proc/self/ns/pid", link, sizeof link);
  return size > 0 ? first_number({link, static_cast<size_t>(size)}) : kUnknown;
}

// `parent_id` is 0 unless this is a fork.
bool begin_record(size_t extent_bytes, uint64_t start_ticks, uint32_t parent_id) {
  const int32_t pid = current_pid();
  if (pid < 0 ||
      ((trace::identity.run_flags & format::kFirstPidOnly) != 0 && pid != trace::header->first_pid)) {
    trace::leave();
    return false;
  }
  const auto parent_pid = static_cast<int32_t>(Kernel::call(SYS_getppid));
  if (parent_id == 0 || parent_pid != trace::identity.pid) trace::identity.pid_namespace = pid_namespace();
  trace::identity.pid = pid;
  folding::begin_image(start_ticks, parent_id);
  if (!trace::begin_image(extent_bytes)) return false;
  folding::record_tenancy();
  ProcessRecord& process = *trace::process;
  process.pid = pid;
  process.forked_from_id = parent_id;
  process.start_ticks = start_ticks;
  process.pid_namespace = trace::identity.pid_namespace;
  process.stack_mode = trace::identity.stack_mode;
  process.sampling_interval_bytes = trace::identity.interval_bytes;
  process.parent_pid = parent_pid;
  process.max_rss_bytes = process.max_small_pause_ns = process.max_large_pause_ns = kUnknown;
  uint64_t cpus[16] = {};
  Kernel::call(SYS_sched_getaffinity, 0, sizeof cpus, cpus);
  for (const uint64_t some : cpus) process.cpu_count += std::popcount(some);
  return true;
}

// Returns the process's start time.
uint64_t read_own_stat() {
  LIBSTAT_BUFFER static char buffer[1024];
  const std::string_view stat = read_start("/proc/self/stat", buffer);
  if (break_start == 0) {
    // Under an emulator, /proc tells of the emulator's heap, which lies far away.
    constexpr uint64_t kFarBytes = 1 << 30;
    const auto break_end = static_cast<uintptr_t>(Kernel::call(SYS_brk, 0));
    const uint64_t told_start = stat_field(stat, kBreakStartField);
    break_start = told_start != 0 && break_end - told_start < kFarBytes ? told_start : break_end;
  }
  const uint64_t ticks = stat_field(stat, kStartTimeField);
  // A kernel that does not keep it gives 0.
  return ticks == kUnknown || ticks == 0 ? kUnknown : clocks.shift.host_ticks(ticks, tick_ns());
}

void record_mapping_tables() {
  auto* record = trace::add<format::MappingTablesRecord>();
  if (record == nullptr) return;
  record->root_address = mappings::table_address();
  record->own_mappings_address = address_of(&own_mappings);
  record->break_start = break_start;
  trace::commit(*record);
}

void record_command() {
  const size_t bytes = children::copy_command(environment::arguments(), {});
  if (bytes > kMaxCommandBytes) trace::set_flag(format::kCommandCut);
  auto* record = trace::add<format::CommandRecord>(std::min(bytes, kMaxCommandBytes));
  if (record == nullptr) return;
  const size_t kept_bytes = record->bytes = std::min(bytes, kMaxCommandBytes);
  children::copy_command(environment::arguments(), {trace::trailing<char>(*record), kept_bytes});
  trace::commit(*record);
}

void find_main_stack() {
  rlimit stack{};
  if (Kernel::call(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &stack) != 0) return;
  // The program's name lies at the very top, above the arguments and the environment.
  local.stack_high = getauxval(AT_EXECFN);
  local.stack_low = local.stack_high + (8 << 10) - std::min<uint64_t>(stack.rlim_cur, 64 << 20);
}

bool start_counting(uint64_t start_ns, uint64_t start_cpu_ns) {
  timeline::start(start_ns);
  sampler::start_image(start_ns);
  if (!threads::start_first()) return false;
  local.thread->overhead.profiler_ns =
      std::min(now_ns() - start_ns, cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns);
  record_mapping_tables();
  start_heap();
  trace::commit(*trace::process);
  return true;
}

// Null in a vfork child, which shares our memory and our record, but not our fate.
Thread* own_thread() {
  Thread* thread = current_thread();
  if (thread == nullptr) return nullptr;
  const int32_t pid = current_pid();
  return pid < 0 || pid == trace::identity.pid ? thread : nullptr;
}

}  // namespace

bool start_loaded(uint32_t flags, const char* libc_version) {
  const std::string_view run = setting(format::kRunVariable);
  if (run == "off") return false;
  if (run.starts_with('!')) seccomp::inherit(first_number(run));
  if (!seccomp::permits(SYS_clock_gettime, {})) {
    clocks.precise = CLOCK_MONOTONIC_COARSE;
    // There is nothing to measure their rate against.
    clocks.has_ticks = false;
  }
  remember_image_state();
  measure_clocks();
  format::Usage at_load{};
  mark_moment(at_load);
  const uint64_t start_cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (!open_run()) return false;
  if (const int64_t shift_ns = follow_time_namespace(*trace::header) ? clocks.shift.monotonic_ns : 0) {
    at_load.time_ns -= shift_ns;
    measure_clocks();
  }
  bus_errors::take_over();
  bus_errors::adopt_mask();
  trace::identity.run_flags = trace::header->flags;
  flags |= choose_stacks();
  if (!begin_record(2 * format::kBlockBytes, read_own_stat(), 0)) return false;
  ProcessRecord& process = *trace::process;
  process.flags = flags;
  process.at_load = at_load;
  std::copy_n(allocator.name.data(), std::min(allocator.name.size(), sizeof process.allocator - 1),
              process.allocator);
  std::strncpy(process.libc_version, libc_version, sizeof process.libc_version - 1);
  find_main_stack();
  note_startup_objects();
  if (!start_counting(at_load.time_ns, start_cpu_ns)) return false;
  record_command();
  if (process.pid == trace::header->first_pid) limits::record();
  return true;
}

bool start_forked() {
  follow_time_namespace(*trace::header);
  const ProcessRecord& parent = *trace::process;
  const Inheritance inherited = std::exchange(inheritance, std::nullopt)
                                    .value_or(Inheritance{{parent.heap.live_bytes, parent.heap.slop_bytes},
                                                          parent.heap.large_live_bytes});
  const uint64_t start_ns = inherited.time_ns;
  const uint64_t start_cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  renew_image_state();
  close_inherited_loan();
  trace::identity.is_fork = true;
  // If no tick has passed since before the fork, /proc has nothing to add.
  const bool is_same_tick = inherited.boot_ticks != kUnknown && inherited.boot_ticks == boot_ticks() &&
                            parent.start_ticks != kUnknown;
  if (!begin_record(format::kBlockBytes, is_same_tick ? inherited.boot_ticks : read_own_stat(),
                    trace::identity.image_id))
    return false;

  ProcessRecord& process = *trace::process;
  process.flags = parent.flags;
  process.at_load.time_ns = start_ns;
  std::ranges::copy(parent.allocator, process.allocator);
  std::ranges::copy(parent.libc_version, process.libc_version);
  format::HeapTotals& heap = process.heap;
  process.inherited_bytes = heap.live_bytes = heap.peak_bytes =
      std::max<int64_t>(0, inherited.balance.live_bytes);
  process.inherited_slop_bytes = heap.slop_bytes = heap.slop_at_peak_bytes =
      std::max<int64_t>(0, inherited.balance.slop_bytes);
  heap.large_live_bytes = heap.max_large_live_bytes = inherited.large_bytes;
  heap.peak_ns = start_ns;
  if (!start_counting(start_ns, start_cpu_ns)) return false;
  if (folding::is_fork_of_tenant()) record_command();
  folding::leave_parents_records();
  return true;
}

void prepare_fork() {
  as_work([](Work& work) {
    folding::share_records();
    // The child should not inherit a descriptor that another thread has on loan.
    note_descriptor_change();
    // The report adds the child's growth to what the parent holds at this time.
    if (!work.nested()) flush_balance(work.thread, work.start_ns);
    inheritance = {threads::sum_balances(), load(trace::process->heap.large_live_bytes), work.start_ns,
                   boot_ticks()};
  });
}

void finish_fork() {
  inheritance.reset();
}

bool is_forking() {
  return inheritance.has_value();
}

void enter_main() {
  if (Thread* thread = current_thread(); thread != nullptr) {
    const Work work(*thread);
    mark_moment(trace::process->at_main);
  }
}

void begin_exit() {
  if (own_thread() != nullptr && load(trace::process->at_exit.time_ns) == 0)
    as_work([](Work& /*work*/) { mark_moment(trace::process->at_exit); });
}

void resume() {
  if (own_thread() != nullptr) store(trace::process->ending, format::Ending::none);
}

void finish(int status) {
  if (Thread* thread = own_thread(); thread != nullptr) {
    timeline::sample_at_exit(*thread);
    trace::process->exit_status = status & 0xff;
    store(trace::process->ending, format::Ending::exited);
  }
}

}  // namespace libstat::image
