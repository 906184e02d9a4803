#include "shim/process/children.h"

#include <sys/wait.h>

#include <cstring>

#include "shim/folding/waits.h"
#include "shim/platform/per_image.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/readable.h"

namespace libstat::children {
namespace {

using format::ChildEvent;
using format::ChildRecord;

// A child that is recorded keeps its own command whole.
constexpr size_t kCommandBytes = folding::Start::kCommandBytes;

constexpr uint32_t kMostSignals = 16384;

struct Repeats {
  // A search along PATH tries exec again and again, and one record and one sample serve all the tries.
  ChildRecord* withdrawn = nullptr;
  uint64_t exec_sampled_ns = 0;
  // Likewise for a signal that is sent again and again.
  ChildRecord* last_signal = nullptr;
  uint32_t signal_count = 0;
};
LIBSTAT_PER_IMAGE constinit Repeats repeats;

// `room_bytes` follow the record.
ChildRecord* fill(ChildRecord* record, ChildEvent event, int32_t pid, uint64_t start_ns,
                  const char* const* arguments = nullptr, size_t room_bytes = 0) {
  if (record == nullptr) return nullptr;
  record->event = event;
  record->pid = pid;
  record->start_ns = start_ns;
  record->user_ns = record->system_ns = record->max_rss_bytes = record->page_faults =
      record->context_switches = format::kUnknown;
  record->command_bytes = static_cast<uint32_t>(
      std::min(copy_command(arguments, {trace::trailing<char>(*record), room_bytes}), room_bytes));
  return record;
}

ChildRecord* ended(ChildRecord* record, int wait_status, const rusage* usage) {
  if (record == nullptr) return nullptr;
  record->wait_status = wait_status;
  if (usage != nullptr) {
    record->user_ns = nanoseconds(usage->ru_utime);
    record->system_ns = nanoseconds(usage->ru_stime);
    record->max_rss_bytes = static_cast<uint64_t>(usage->ru_maxrss) << 10;
    record->page_faults = usage->ru_minflt + usage->ru_majflt;
    record->context_switches = usage->ru_nvcsw + usage->ru_nivcsw;
  }
  store(record->end_ns, now_ns());
  return record;
}

ChildRecord* committed(ChildRecord* record) {
  if (record != nullptr) trace::commit(*record);
  return record;
}

// False if the start needs a record now.
bool defer_start(ChildEvent event, int32_t pid, uint64_t start_ns, const char* const* arguments) {
  if (event == ChildEvent::replaced || !folding::is_folding_children()) return false;
  if (event == ChildEvent::shell) {
    folding::count_unseen_wait();
  } else if (folding::Start* start = folding::remember_start(pid); start != nullptr) {
    start->start_ns = start_ns;
    start->command_bytes =
        static_cast<uint32_t>(std::min(copy_command(arguments, start->command), kCommandBytes));
    store(start->pid, pid);
  }
  return true;
}

void record_deferred_start(const folding::Start& start, int32_t pid) {
  const uint32_t bytes = start.command_bytes;
  ChildRecord* record = fill(trace::add<ChildRecord>(bytes), ChildEvent::spawned, pid, start.start_ns);
  if (record == nullptr) return;
  std::memcpy(trace::trailing<char>(*record), start.command, bytes);
  record->command_bytes = bytes;
  trace::commit(*record);
}

void record_wait(const ChildRecord& wait) {
  const auto [needs_record, start] =
      folding::is_folding_children() ? folding::absorb_wait(wait) : folding::WaitOutcome{true, nullptr};
  if (start != nullptr) record_deferred_start(*start, wait.pid);
  ChildRecord* record = needs_record ? trace::add<ChildRecord>() : nullptr;
  if (record == nullptr) return;
  ChildRecord copy = wait;
  copy.header = record->header;
  trace::commit(*record = copy);
}

ChildRecord* record_exec(const char* const* arguments) {
  const int32_t pid = current_pid();
  // Another pid in our memory is a vfork child.
  const bool replaces = pid == trace::identity.pid || pid < 0;
  if (replaces && now_ns() > repeats.exec_sampled_ns + kMillisecond) {
    timeline::offer_before_exec(*local.thread);
    repeats.exec_sampled_ns = now_ns();
  }
  ChildRecord* record = nullptr;
  as_work([&](Work& work) {
    const ChildEvent event = replaces ? ChildEvent::replaced : ChildEvent::spawned;
    const char* const* command = are_strings_readable(arguments) ? arguments : nullptr;
    if (defer_start(event, pid, work.start_ns, command)) return;
    record = std::atomic_ref(repeats.withdrawn).exchange(nullptr);
    record = committed(fill(record != nullptr ? record : trace::add<ChildRecord>(kCommandBytes), event,
                            replaces ? trace::identity.pid : pid, work.start_ns, command, kCommandBytes));
  });
  return record;
}

}  // namespace

size_t copy_command(const char* const* arguments, std::span<char> out) {
  size_t size = 0;
  for (; arguments != nullptr && *arguments != nullptr; arguments++) {
    const size_t bytes = std::strlen(*arguments) + 1;
    if (size < out.size()) std::memcpy(&out[size], *arguments, std::min(bytes, out.size() - size));
    size += bytes;
    if ((trace::identity.run_flags & format::kNoArguments) != 0) break;
  }
  if (size > out.size() && !out.empty()) out.back() = '\0';
  return size;
}

ChildRecord* note_start(ChildEvent event, int32_t pid, uint64_t start_ns, const char* const* arguments) {
  ChildRecord* record = nullptr;
  as_work([&](Work& /*work*/) {
    if (defer_start(event, pid, start_ns, arguments)) return;
    const size_t room_bytes = std::min(copy_command(arguments, {}), kCommandBytes);
    record =
        committed(fill(trace::add<ChildRecord>(room_bytes), event, pid, start_ns, arguments, room_bytes));
  });
  return record;
}

void note_end(ChildRecord* record, int wait_status) {
  as_work([=](Work& work) {
    ended(record, wait_status, nullptr);
    timeline::offer_after_child(work);
  });
}

void note_reaped(int32_t pid, uint64_t start_ns, int wait_status, const rusage* usage) {
  if (pid <= 0 || (!WIFEXITED(wait_status) && !WIFSIGNALED(wait_status))) return;
  as_work([=](Work& work) {
    ChildRecord wait{};
    record_wait(*ended(fill(&wait, ChildEvent::reaped, pid, start_ns), wait_status, usage));
    timeline::offer_after_child(work);
  });
}

ChildRecord* note_exec(const char* const* arguments) {
  ChildRecord* record = nullptr;
  if (current_thread() != nullptr) with_stack_room([&] { record = record_exec(arguments); });
  return record;
}

void note_signal(int32_t pid, int signal) {
  const bool may_kill = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
                        signal == SIGQUIT || signal == SIGABRT || signal == SIGSEGV;
  if (pid <= 0 || !may_kill) return;
  as_work([=](Work& work) {
    ChildRecord* record = load(repeats.last_signal);
    if (record != nullptr && record->pid == pid && record->wait_status == signal)
      return store(record->start_ns, work.start_ns);
    if (load(repeats.signal_count) >= kMostSignals) return;
    fetch_add(repeats.signal_count, 1);
    record = fill(trace::add<ChildRecord>(), ChildEvent::signalled, pid, work.start_ns);
    if (record == nullptr) return;
    record->wait_status = signal;
    store(repeats.last_signal, committed(record));
  });
}

void withdraw(ChildRecord* record) {
  if (record == nullptr || current_thread() == nullptr) return;
  store(record->header.kind, format::RecordKind::unfinished);
  store(repeats.withdrawn, record);
}

}  // namespace libstat::children
