#pragma once

#include <unistd.h>

#include "tests/support/test.h"

namespace libstat::test {

// Runs a shell script in a mount namespace of its own, with a tmpfs on $DISK and `recorded` as a command.
inline Outcome on_small_disk(const Scratch& scratch, const std::string& mount_options,
                             const std::string& script) {
  std::filesystem::create_directory(scratch / "disk");
  const std::string prologue = "mount -t tmpfs -o " + mount_options +
                               " tmpfs \"$DISK\" || exit 90\n"
                               "recorded() { LD_PRELOAD=$SHIM LIBSTAT_OUTPUT=$DISK/trace.bin \"$@\"; }\n";
  return run({"unshare", geteuid() == 0 ? "-m" : "-Urm", "sh", "-ec", prologue + script},
             {.env = {{"DISK", scratch / "disk"}, {"SHIM", shim_path()}, {"PROGRAMS", program("")}},
              .directory = scratch.path()});
}

// Some containers, and some systems' unprivileged users, may not mount anything.
inline bool can_mount() {
  const bool allowed = on_small_disk(Scratch(), "size=4k", "true").status == 0;
  if (!allowed && std::getenv("CI") != nullptr) FAIL("cannot mount a tmpfs in a new namespace");
  if (!allowed) WARN("not checked: cannot mount a tmpfs in a new namespace");
  return allowed;
}

}  // namespace libstat::test
