#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <system_error>
#include <thread>

#include "tests/support/files.h"

namespace libstat::test {
namespace {

// Files, unlike pipes, never fill up and need no one to close them.
int memory_file(const std::string& content = "") {
  const int fd = memfd_create("libstat-test", MFD_CLOEXEC);
  if (fd < 0 || pwrite(fd, content.data(), content.size(), 0) < 0 || fcntl(fd, F_SETFL, O_APPEND) < 0)
    throw std::system_error(errno, std::generic_category(), "memfd");
  return fd;
}

std::string content_of_fd(int fd) {
  return read_file("/proc/self/fd/" + std::to_string(fd));
}

Arguments environment_with(const Environment& added) {
  Arguments entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (name != "LD_PRELOAD" && !name.starts_with("LIBSTAT_") && !added.contains(name))
      entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(std::string(name).append("=").append(value));
  return entries;
}

std::vector<char*> null_terminated(const Arguments& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool comes_true_within(std::chrono::seconds limit, const std::function<bool()>& condition) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(500) + waited / 50);
  }
  return true;
}

}  // namespace

Background::Background(const Arguments& command, const Options& options)
    : name_(command.at(0)), timeout_(options.timeout), out_fd_(memory_file()), err_fd_(memory_file()) {
  const int in_fd = memory_file(options.input);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in_fd, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out_fd_, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err_fd_, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  if (!options.directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());

  // A test run that was started in the background ignores SIGINT, and would pass that on.
  sigset_t every_signal;
  sigfillset(&every_signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &every_signal);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const Arguments environment = environment_with(options.env);
  const int error = posix_spawnp(&pid_, name_.c_str(), &actions, &attributes, null_terminated(command).data(),
                                 null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(in_fd);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + name_);
}

Background::~Background() {
  if (!reaped_) {
    kill(-pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(out_fd_);
  close(err_fd_);
}

std::string Background::out() const {
  return content_of_fd(out_fd_);
}

void Background::wait_for_output(const std::string& text) const {
  wait_until(name_ + " prints " + text, [&] { return contains(out(), text); });
}

void Background::signal(int number) const {
  if (!reaped_) kill(pid_, number);
}

Outcome Background::wait() {
  int wait_status = 0;
  reaped_ = comes_true_within(timeout_, [&] { return waitpid(pid_, &wait_status, WNOHANG) == pid_; });
  if (!reaped_) throw std::runtime_error(name_ + " ran out of time\n" + out() + content_of_fd(err_fd_));
  const int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
  return {pid_, wait_status, status, out(), content_of_fd(err_fd_)};
}

Outcome run(const Arguments& command, const Options& options) {
  return Background(command, options).wait();
}

std::string output_of(const Arguments& command, const Options& options) {
  const Outcome outcome = run(command, options);
  if (outcome.status == 0) return outcome.out;
  std::string message;
  for (const std::string& word : command) message += word + " ";
  throw std::runtime_error(message + "ended with " + std::to_string(outcome.status) + "\n" + outcome.err);
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  if (!comes_true_within(std::chrono::minutes(1), condition))
    throw std::runtime_error("gave up waiting until " + what);
}

Arguments operator+(Arguments left, const Arguments& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

}  // namespace libstat::test
