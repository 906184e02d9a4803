#include "reporter/tracing/pause.h"

#include <sys/ptrace.h>

#include <future>
#include <set>

#include "reporter/error.h"
#include "reporter/tracing/tracee.h"

namespace libstat {
namespace {

class Pause {
 public:
  Pause() = default;
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    for (const TraceeEvent& stop : stops_) release_tracee(stop);
  }

  // A thread that is still running may start another, so this goes on until none is new.
  StoppedProcess stop_all(const ProcessHandle& process) {
    const Deadline deadline = deadline_to_stop();
    StoppedProcess stopped{process.pid(), 0, {}};
    std::set<pid_t> seen;
    for (size_t seen_before = SIZE_MAX; seen.size() != seen_before;) {
      seen_before = seen.size();
      std::vector<pid_t> stopping;
      for (const pid_t tid : process.threads()) {
        if (seen.insert(tid).second && interrupt(process, tid)) stopping.push_back(tid);
      }
      for (const pid_t tid : stopping) collect(await_tracee(tid, deadline), stopped);
    }
    return stopped;
  }

 private:
  static bool interrupt(const ProcessHandle& process, pid_t tid) {
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
      const int error = errno;
      if (!process.has_thread(tid) || ThreadStatus(tid).has_ended()) return false;
      throw Error(explain_refusal(tid, error));
    }
    // Seizing stops nothing, and keeps the id from being reused.
    return process.has_thread(tid) && ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) == 0;
  }

  void collect(const TraceeEvent& event, StoppedProcess& stopped) {
    if (event.has_ended) return;
    stops_.push_back(event);
    // At once, in case we are killed.
    restart_interrupted_call(event.tid);
    if (auto registers = read_registers(event.tid)) stopped.threads.push_back(std::move(*registers));
    stopped.tid = event.tid;
  }

  std::vector<TraceeEvent> stops_;
};

}  // namespace

void while_paused(const ProcessHandle& process, const std::function<void(const StoppedProcess&)>& work) {
  // Only the end of its tracer frees a thread that has not stopped.
  std::async(std::launch::async, [&] {
    Pause pause;
    const StoppedProcess stopped = pause.stop_all(process);
    if (!stopped.threads.empty()) work(stopped);
    if (stopped.threads.empty() || !read_registers(stopped.tid)) throw Error("it has just ended");
  }).get();
}

}  // namespace libstat
