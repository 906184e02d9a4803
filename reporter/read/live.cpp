#include "reporter/read/live.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <vector>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/kernel.h"
#include "reporter/read/pid_namespaces.h"
#include "shim/format/users.h"

namespace libstat {
namespace {

using format::kUnknown;

constexpr uint64_t kSecondNs = 1'000'000'000;

// Empty if the process has gone.
std::string proc_text(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Error&) {
    return {};
  }
}

uint64_t clock_now_ns(clockid_t clock) {
  timespec now{};
  if (DirectKernel::call(SYS_clock_gettime, clock, &now) != 0) return kUnknown;
  return static_cast<uint64_t>(now.tv_sec) * kSecondNs + static_cast<uint64_t>(now.tv_nsec);
}

uint64_t ticks_to_ns(uint64_t ticks) {
  return ticks * (kSecondNs / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

// The number on the line "label: number".
uint64_t labelled_number(const std::string& text, const std::string& label, uint64_t unit = 1) {
  const size_t colon = text.find(':', text.find('\n' + label));
  return colon == std::string::npos ? kUnknown : unit * std::strtoull(&text[colon + 1], nullptr, 10);
}

// A `stat` file, with the field numbers of proc(5).
class StatFields {
 public:
  explicit StatFields(const std::string& directory) {
    const std::string text = proc_text(directory + "/stat");
    const size_t open = text.find('(');
    const size_t close = text.rfind(')');
    if (close == std::string::npos) return;
    name_ = text.substr(open + 1, close - open - 1);
    std::istringstream rest(text.substr(close + 1));
    fields_.assign(std::istream_iterator<std::string>(rest), {});
  }

  // A main thread that has called pthread_exit is a zombie, while its process runs on.
  [[nodiscard]] bool is_alive() const {
    return fields_.size() > 22 && ((fields_[0] != "Z" && fields_[0] != "X") || number(20) > 1);
  }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] uint64_t page_faults() const { return number(10) + number(12); }
  [[nodiscard]] uint64_t system_ns() const { return ticks_to_ns(number(15)); }
  [[nodiscard]] uint64_t start_ticks() const {
    return own_clock_shift().host_ticks(number(22), ticks_to_ns(1));
  }

 private:
  [[nodiscard]] uint64_t number(size_t field) const {
    return std::strtoull(fields_[field - 3].c_str(), nullptr, 10);
  }

  std::string name_;
  std::vector<std::string> fields_;
};

bool is_same_process(const ProcessIdentity& identity, uint64_t start_ticks) {
  if (identity.start_ticks != kUnknown)
    return format::is_same_start(identity.start_ticks, start_ticks, own_clock_shift());
  // A later holder of the pid began later. Ticks go on counting while the machine is suspended.
  const uint64_t suspended_ns = clock_now_ns(CLOCK_BOOTTIME) - own_clock_shift().boot_ns - monotonic_now_ns();
  return ticks_to_ns(start_ticks) <= identity.seen_ns + suspended_ns + kSecondNs;
}

std::optional<LiveThread> look_at_thread(const std::string& directory) {
  const StatFields fields(directory);
  if (!fields.is_alive()) return std::nullopt;
  format::ThreadUsage usage{kUnknown, kUnknown, fields.page_faults(), kUnknown, kUnknown};
  std::istringstream(proc_text(directory + "/schedstat")) >> usage.cpu_ns >> usage.run_queue_ns;
  const std::string scheduler = proc_text(directory + "/sched");
  usage.context_switches = labelled_number(scheduler, "nr_switches");
  usage.cpu_migrations = labelled_number(scheduler, "se.nr_migrations");
  return LiveThread{fields.name(), usage};
}

}  // namespace

bool is_this_boot(const std::string& boot_id) {
  static const std::string this_boot = proc_text("/proc/sys/kernel/random/boot_id");
  return boot_id + '\n' == this_boot;
}

std::optional<LiveProcess> look_at_process(const ProcessIdentity& identity) {
  struct stat own_namespace {};
  if (identity.pid_namespace != kUnknown &&
      (stat("/proc/self/ns/pid", &own_namespace) != 0 || own_namespace.st_ino != identity.pid_namespace)) {
    return std::nullopt;
  }
  const std::string directory = fmt::format("/proc/{}", identity.pid);
  const StatFields fields(directory);
  if (!fields.is_alive() || !is_same_process(identity, fields.start_ticks())) return std::nullopt;

  clockid_t cpu_clock{};
  LiveProcess process{clock_getcpuclockid(identity.pid, &cpu_clock) == 0 ? clock_now_ns(cpu_clock) : kUnknown,
                      fields.system_ns(),
                      fields.page_faults(),
                      kUnknown,
                      kUnknown,
                      {}};
  // The trace knows threads by the ids of their own namespace.
  const bool is_nested = innermost_id(directory) != identity.pid;
  std::error_code gone;
  for (std::filesystem::directory_iterator task(directory + "/task", gone), end; task != end;
       task.increment(gone)) {
    if (auto thread = look_at_thread(task->path())) {
      const int32_t own_id = is_nested ? innermost_id(task->path()) : 0;
      process.threads.emplace(own_id != 0 ? own_id : std::stoi(task->path().filename()), std::move(*thread));
    }
    // A main thread that has left has no memory, so any thread is asked.
    if (process.rss_bytes != kUnknown) continue;
    const std::string status = proc_text(task->path() / "status");
    process.rss_bytes = labelled_number(status, "VmRSS", 1024);
    process.max_rss_bytes = labelled_number(status, "VmHWM", 1024);
  }
  return process;
}

std::optional<format::Sharing> look_at_sharing(int32_t pid) {
  const std::string text = proc_text(fmt::format("/proc/{}/smaps_rollup", pid));
  const auto bytes = [&](const char* label) { return labelled_number(text, label, 1024); };
  if (bytes("Anonymous") == kUnknown) return std::nullopt;
  const uint64_t shared_bytes = bytes("Shared_Clean") + bytes("Shared_Dirty");
  const uint64_t file_bytes = std::min(shared_bytes, bytes("Rss") - bytes("Anonymous"));
  return format::Sharing{monotonic_now_ns(), shared_bytes - file_bytes, file_bytes, 0};
}

uint64_t monotonic_now_ns() {
  return clock_now_ns(CLOCK_MONOTONIC) - own_clock_shift().monotonic_ns;
}

}  // namespace libstat
