#pragma once

#include "shim/process/image.h"

namespace libstat {

// In a fork's child, as soon as we know of it. Any hook would do this later, on finding its thread wiped.
void start_fork_child();

// For a fork that runs no pthread_atfork handlers.
template <class Fork>
auto fork_with(Fork fork) {
  image::prepare_fork();
  const auto pid = fork();
  pid == 0 ? start_fork_child() : image::finish_fork();
  return pid;
}

}  // namespace libstat
