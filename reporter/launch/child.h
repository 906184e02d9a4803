// Starting a program and seeing how it ends.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "reporter/error.h"
#include "reporter/launch/lean_exec.h"
#include "reporter/launch/signals.h"
#include "shim/format/file.h"

namespace libstat {

// The program could not be started. `status` is what a shell would exit with: 126 or 127.
class StartError : public Error {
 public:
  StartError(const std::string& program, int error);
  int status;
};

// The file that a shell would run for `name`. Throws StartError if there is none.
std::string find_program(const std::string& name);

struct Launch {
  std::vector<std::string> command;
  std::vector<std::string> variables;      // NAME=VALUE, on top of our environment
  std::array<int, 3> streams{-1, -1, -1};  // in place of our stdin, stdout and stderr
  pid_t tracer = 0;                        // may trace the program once the Child exists
};

class Child {
 public:
  // Forks. The program does not start until start() is called.
  explicit Child(const Launch& launch);

  [[nodiscard]] pid_t pid() const { return process_.pid; }

  // Returns the time just before the exec. Throws StartError if that failed.
  uint64_t start(const std::string& last_variable = "");

  // Once started, these are the only descriptors that a Child needs.
  [[nodiscard]] bool owns(int fd) const { return fd == witness_.socket.get(); }

  // Once started: the part of wait()'s resources that went into starting the program.
  [[nodiscard]] format::ChildRecord before_exec() const;

  // Fills in the times, the status and the resources.
  format::ChildRecord wait();

  [[nodiscard]] int interruption() const { return relay_.interruption(); }

 private:
  void become_program(const Launch& launch, int socket) const;

  std::string name_;
  std::string path_;
  SignalRelay relay_;
  Fork process_;
  Fork witness_;
  ExecAttempt attempt_;
};

}  // namespace libstat
