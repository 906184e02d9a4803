// A recorded redis-server that listens only on a socket in its scratch folder.
#pragma once

#include <csignal>

#include "tests/support/test.h"

namespace libstat::test {

class RecordedRedis {
 public:
  RecordedRedis() {
    wait_until("redis answers", [&] { return run({"redis-cli", "-s", socket, "ping"}).out == "PONG\n"; });
  }

  void kill() {
    server_.signal(SIGKILL);
    CHECK(server_.wait().status == 128 + SIGKILL);
  }

  const Scratch scratch;
  const std::string socket = scratch / "socket";
  const std::string trace = scratch / "trace";

 private:
  Background server_{
      {"redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes"},
      preloaded(trace, {.directory = scratch.path()})};
};

}  // namespace libstat::test
