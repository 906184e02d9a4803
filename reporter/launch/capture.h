// Keeping what a command writes.
#pragma once

#include <optional>
#include <string>

#include "reporter/launch/child.h"

namespace libstat {

// A nameless file to give a child as a stream.
class Capture {
 public:
  Capture();

  [[nodiscard]] int fd() const { return file_.get(); }

  // Its last 64 KiB.
  [[nodiscard]] std::string text() const;

 private:
  Descriptor file_;
};

// The standard output of a command, if that succeeded and did not complain.
std::optional<std::string> quiet_output(Launch launch);

}  // namespace libstat
