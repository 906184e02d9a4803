// A program run under the shim, in a trace that is started from outside it.
#pragma once

#include "reporter/launch/allocator.h"
#include "reporter/launch/child.h"

namespace libstat {

// What is not given here comes from the LIBSTAT_* variables.
struct RecordOptions {
  std::string output;
  std::string stacks;
  bool no_children = false;
  bool no_arguments = false;
  bool leaks = false;  // scan each process as it exits
};

class Recorder {
 public:
  // Creates the trace. The program does not start until start() is called, and unless it does start, the
  // trace is removed again.
  Recorder(const Launch& launch, const RecordOptions& options, const std::optional<Allocator>& allocator);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  void start();

  // Stores in the trace how the program ended, and returns its wait status.
  int wait();

  // The trace, wherever it has been moved to by now.
  [[nodiscard]] Run load() const;

  [[nodiscard]] bool owns(int fd) const { return fd == trace_.get() || child_->owns(fd); }

  std::string path;
  bool diverted = false;  // the wanted path held a trace in use, or some other file
  bool keep = true;       // the trace, once this is destroyed
  int interruption = 0;   // as Child gives it

 private:
  std::optional<Child> child_;
  Descriptor trace_;  // holds the lock
  format::FileHeader* header_ = nullptr;
  std::string run_variable_;
  bool started_ = false;
};

}  // namespace libstat
