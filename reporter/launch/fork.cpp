#include "reporter/launch/fork.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <vector>

#include "reporter/files.h"

namespace libstat {

Fork::Fork(const std::function<void(int)>& body) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) throw_system_error("socketpair");
  socket = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  const pid_t parent = getpid();
  pid = fork();
  if (pid < 0) throw_system_error("cannot start a process");
  if (pid > 0) return;
  socket = Descriptor();
  // SIGKILL cannot be forwarded.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent) body(far_end.get());
  _exit(EXIT_FAILURE);
}

Fork::~Fork() {
  if (pid == 0) return;
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
}

void close_descriptors(const std::function<bool(int)>& keep) {
  std::vector<int> open;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    open.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : open) {
    if (!keep(fd)) close(fd);
  }
}

}  // namespace libstat
