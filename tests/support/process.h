#pragma once

#include <sys/types.h>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace libstat::test {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

struct Options {
  Environment env{};        // on top of the test's own, which is passed on without LD_PRELOAD and LIBSTAT_*
  std::string directory{};  // empty for the test's own
  std::string input{};
  std::chrono::seconds timeout{120};  // after which the command is killed and the test fails
};

struct Outcome {
  pid_t pid = 0;
  int wait_status = 0;
  int status = 0;  // as a shell gives it: the exit status, or 128 plus the signal
  std::string out;
  std::string err;
};

// A command in a process group of its own, which is killed unless it has been waited for.
class Background {
 public:
  explicit Background(const Arguments& command, const Options& options = {});
  ~Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  pid_t pid() const { return pid_; }
  std::string out() const;  // so far
  void wait_for_output(const std::string& text) const;
  void signal(int number) const;
  Outcome wait();

 private:
  std::string name_;
  std::chrono::seconds timeout_;
  int out_fd_;
  int err_fd_;
  pid_t pid_ = 0;
  bool reaped_ = false;
};

// Searches PATH. Throws if the command is missing or runs out of time.
Outcome run(const Arguments& command, const Options& options = {});

// The command's standard output. Throws, with its standard error, unless it exits with 0.
std::string output_of(const Arguments& command, const Options& options = {});

// Polls, and throws if the condition does not come true in a minute.
void wait_until(const std::string& what, const std::function<bool()>& condition);

Arguments operator+(Arguments left, const Arguments& right);

}  // namespace libstat::test
