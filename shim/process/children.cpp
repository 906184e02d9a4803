#include "shim/process/children.h"

#include <sys/wait.h>

#include <cstring>

#include "shim/timeline/timeline.h"
#include "shim/trace/file.h"

namespace libstat::children {
namespace {

using format::ChildEvent;
using format::ChildRecord;

// A child that is recorded keeps its own command whole.
constexpr size_t kCommandBytes = 240;

// A search along PATH tries exec again and again, and one record serves all the tries.
ChildRecord* withdrawn;
uint64_t exec_sampled_ns;
// Likewise for a signal that is sent again and again.
ChildRecord* last_signal;
uint32_t signal_count;
constexpr uint32_t kMostSignals = 65536;

ChildRecord* fill(ChildRecord* record, ChildEvent event, int32_t pid, uint64_t start_ns,
                  const char* const* arguments) {
  if (record == nullptr) return nullptr;
  record->event = event;
  record->pid = pid;
  record->start_ns = start_ns;
  record->user_ns = record->system_ns = record->max_rss_bytes = record->page_faults =
      record->context_switches = format::kUnknown;
  const std::span room(trace::trailing<char>(*record), record->header.size_bytes - sizeof *record);
  record->command_bytes = static_cast<uint32_t>(std::min(copy_command(arguments, room), room.size()));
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

ChildRecord* published(ChildRecord* record) {
  if (record != nullptr) trace::commit(*record);
  return record;
}

}  // namespace

size_t copy_command(const char* const* arguments, std::span<char> out) {
  size_t size = 0;
  for (; arguments != nullptr && *arguments != nullptr; arguments++) {
    const size_t bytes = std::strlen(*arguments) + 1;
    if (size < out.size()) std::memcpy(&out[size], *arguments, std::min(bytes, out.size() - size));
    size += bytes;
    if ((trace::header->flags & format::kNoArguments) != 0) break;
  }
  if (size > out.size() && !out.empty()) out.back() = '\0';
  return size;
}

ChildRecord* note_start(ChildEvent event, int32_t pid, uint64_t start_ns, const char* const* arguments) {
  Thread* thread = current_thread();
  if (thread == nullptr) return nullptr;
  const Work work(*thread);
  return published(fill(trace::add<ChildRecord>(std::min(copy_command(arguments, {}), kCommandBytes)), event,
                        pid, start_ns, arguments));
}

void note_end(ChildRecord* record, int wait_status) {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  Work work(*thread);
  ended(record, wait_status, nullptr);
  timeline::sample_after_child(work);
}

void note_reaped(int32_t pid, uint64_t start_ns, int wait_status, const rusage* usage) {
  Thread* thread = current_thread();
  if (thread == nullptr || pid <= 0 || (!WIFEXITED(wait_status) && !WIFSIGNALED(wait_status))) return;
  Work work(*thread);
  published(
      ended(fill(trace::add<ChildRecord>(), ChildEvent::reaped, pid, start_ns, nullptr), wait_status, usage));
  timeline::sample_after_child(work);
}

ChildRecord* note_exec(const char* const* arguments) {
  Thread* thread = current_thread();
  if (thread == nullptr) return nullptr;
  Work work(*thread);
  const int32_t pid = current_pid();
  // Another pid in our memory is a vfork child.
  const bool replaces = pid == trace::identity.pid || pid < 0;
  if (replaces && work.start_ns > exec_sampled_ns + kMillisecond) {
    timeline::sample_before_exec(work);
    exec_sampled_ns = work.start_ns;
  }
  ChildRecord* record = std::atomic_ref(withdrawn).exchange(nullptr);
  return published(fill(record != nullptr ? record : trace::add<ChildRecord>(kCommandBytes),
                        replaces ? ChildEvent::replaced : ChildEvent::spawned,
                        replaces ? trace::identity.pid : pid, now_ns(), arguments));
}

void note_signal(int32_t pid, int signal) {
  Thread* thread = current_thread();
  const bool may_kill = signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP ||
                        signal == SIGQUIT || signal == SIGABRT || signal == SIGSEGV;
  if (thread == nullptr || pid <= 0 || !may_kill) return;
  const Work work(*thread);
  ChildRecord* record = load(last_signal);
  if (record != nullptr && record->pid == pid && record->wait_status == signal)
    return store(record->start_ns, work.start_ns);
  if (load(signal_count) >= kMostSignals) return;
  fetch_add(signal_count, 1);
  record = fill(trace::add<ChildRecord>(), ChildEvent::signalled, pid, work.start_ns, nullptr);
  if (record == nullptr) return;
  record->wait_status = signal;
  store(last_signal, published(record));
}

void withdraw(ChildRecord* record) {
  if (record == nullptr) return;
  store(record->header.kind, format::RecordKind::unfinished);
  store(withdrawn, record);
}

void reset_after_fork() {
  withdrawn = nullptr;
  exec_sampled_ns = 0;
  last_signal = nullptr;
  signal_count = 0;
}

}  // namespace libstat::children
