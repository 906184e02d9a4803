#include "reporter/tracing/exits.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <map>
#include <memory>
#include <string_view>

#include "reporter/error.h"
#include "reporter/tracing/tracee.h"

namespace libstat {
namespace {

using AtExit = std::function<void(const StoppedProcess&)>;

// LeakSanitizer traces its own process at exit, and fails the program if it cannot.
bool runs_leak_sanitizer(pid_t pid) {
  using namespace std::string_view_literals;
  const Descriptor file(open(fmt::format("/proc/{}/exe", pid).c_str(), O_RDONLY | O_CLOEXEC));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file.get(), ELF_C_READ, nullptr), elf_end);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
    const Elf_Data* data = elf_getdata(elf_getscn(elf.get(), header.sh_link), nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    const std::string_view names(static_cast<const char*>(data->d_buf), data->d_size);
    for (const std::string_view name : {"\0__asan_init\0"sv, "\0__lsan_init\0"sv}) {
      if (names.find(name) != std::string_view::npos) return true;
    }
  }
  return false;
}

class ExitFollower {
 public:
  explicit ExitFollower(const AtExit& at_exit) : at_exit_(at_exit) {}

  void handle(const TraceeEvent& event) {
    if (event.has_ended || event.ptrace_event == PTRACE_EVENT_EXEC) killed_threads_.erase(event.tid);
    if (event.has_ended) return;
    if (event.ptrace_event == PTRACE_EVENT_EXEC && runs_leak_sanitizer(event.tid))
      return release_tracee(event);
    if (event.ptrace_event == PTRACE_EVENT_EXIT) handle_exit(event.tid);
    resume_tracee(event);
  }

 private:
  void handle_exit(pid_t tid) {
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, nullptr, &message);
    const int signal = WTERMSIG(static_cast<int>(message));
    std::optional<Registers> registers = read_registers(tid);
    if (!registers || signal == SIGKILL) return;
    const ThreadStatus status(tid);
    const auto pid = static_cast<pid_t>(status.number("Tgid"));
    if (signal != 0 || registers->system_call == SYS_exit_group || status.number("Threads") == 1) {
      hold_process(pid, tid);
    } else if (registers->system_call != SYS_exit) {
      // Another thread has called exit or exec. An exec waits for this one, so it cannot be held.
      killed_threads_[pid].push_back(std::move(*registers));
    }
  }

  // The kernel is killing the other threads, and each stops on its way out.
  void hold_process(pid_t pid, pid_t tid) {
    StoppedProcess stopped{pid, tid, std::move(killed_threads_[pid])};
    std::vector<TraceeEvent> others;
    try {
      const Deadline deadline = deadline_to_stop();
      for (const pid_t thread : ProcessHandle(pid).threads()) {
        const TraceeEvent event = await_tracee(thread, deadline);
        if (event.has_ended) continue;
        if (thread != tid) others.push_back(event);
        if (auto registers = read_registers(thread)) stopped.threads.push_back(std::move(*registers));
      }
      at_exit_(stopped);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others must still be followed
    }
    for (const TraceeEvent& event : others) resume_tracee(event);
  }

  const AtExit& at_exit_;
  std::map<pid_t, std::vector<Registers>> killed_threads_;
};

}  // namespace

void seize_with_descendants(pid_t pid) {
  constexpr long kEvents = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                           PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
  if (ptrace(PTRACE_SEIZE, pid, nullptr, kEvents) != 0) throw Error(explain_refusal(pid, errno));
}

void follow_to_exits(const AtExit& at_exit) {
  ExitFollower follower(at_exit);
  while (const auto event = next_tracee_event()) follower.handle(*event);
}

}  // namespace libstat
