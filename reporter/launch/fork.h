#pragma once

#include <sys/types.h>

#include <functional>

#include "reporter/descriptor.h"

namespace libstat {

// A forked copy of this process, with a socket to it. It is killed if this object, or this process, ends
// before it has been waited for.
class Fork {
 public:
  // The copy calls `body` with its end of the socket, which an exec closes, and then exits.
  explicit Fork(const std::function<void(int socket)>& body);
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  ~Fork();

  pid_t pid = 0;  // set it to 0 once waited for
  Descriptor socket;
};

// Closes every descriptor but those that `keep` accepts.
void close_descriptors(const std::function<bool(int fd)>& keep);

}  // namespace libstat
