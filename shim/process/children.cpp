#include "shim/process/children.h"

#include <sys/wait.h>

#include <cstring>

#include "shim/platform/per_image.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/readable.h"

namespace libstat::children {
namespace {

using format::ChildEvent;
using format::ChildRecord;

// A child that is recorded keeps its own command whole.
constexpr size_t kCommandBytes = 240;

constexpr uint32_t kMostSignals = 65536;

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
    committed(ended(fill(trace::add<ChildRecord>(), ChildEvent::reaped, pid, start_ns), wait_status, usage));
    timeline::offer_after_child(work);
  });
}

ChildRecord* note_exec(const char* const* arguments) {
  Thread* thread = current_thread();
  if (thread == nullptr) return nullptr;
  const int32_t pid = current_pid();
  // Another pid in our memory is a vfork child.
  const bool replaces = pid == trace::identity.pid || pid < 0;
  if (replaces && now_ns() > repeats.exec_sampled_ns + kMillisecond) {
    timeline::offer_before_exec(*thread);
    repeats.exec_sampled_ns = now_ns();
  }
  ChildRecord* record = std::atomic_ref(repeats.withdrawn).exchange(nullptr);
  as_work([&](Work& work) {
    record = committed(fill(record != nullptr ? record : trace::add<ChildRecord>(kCommandBytes),
                            replaces ? ChildEvent::replaced : ChildEvent::spawned,
                            replaces ? trace::identity.pid : pid, work.start_ns,
                            are_strings_readable(arguments) ? arguments : nullptr, kCommandBytes));
  });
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
