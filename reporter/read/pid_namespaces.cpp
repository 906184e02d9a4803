#include "reporter/read/pid_namespaces.h"

#include <sys/stat.h>

#include <cctype>
#include <filesystem>
#include <fstream>

namespace libstat {
namespace {

uint64_t pid_namespace_of(const std::string& directory) {
  struct stat link {};
  return stat((directory + "/ns/pid").c_str(), &link) == 0 ? link.st_ino : format::kUnknown;
}

}  // namespace

int32_t innermost_id(const std::string& directory) {
  std::ifstream status(directory + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("NSpid:\t")) return std::stoi(line.substr(line.rfind('\t')));
  }
  return 0;
}

std::optional<ProcessIdentity> seen_from_here(const ProcessIdentity& identity) {
  static const uint64_t own_namespace = pid_namespace_of("/proc/self");
  if (identity.pid_namespace == format::kUnknown || identity.pid_namespace == own_namespace) return identity;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end; entry.increment(gone)) {
    const std::string name = entry->path().filename();
    if (std::isdigit(static_cast<unsigned char>(name[0])) != 0 &&
        pid_namespace_of(entry->path()) == identity.pid_namespace &&
        innermost_id(entry->path()) == identity.pid)
      return ProcessIdentity{std::stoi(name), own_namespace, identity.start_ticks, identity.seen_ns};
  }
  return std::nullopt;
}

}  // namespace libstat
