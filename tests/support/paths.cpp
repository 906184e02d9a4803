#include "tests/support/paths.h"

#include <filesystem>

namespace libstat::test {

std::string source_path(const std::string& relative) {
  return std::filesystem::path(LIBSTAT_SOURCE_DIR) / relative;
}

std::string build_path(const std::string& relative) {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path() / relative;
}

std::string shim_path() {
  return build_path("libstat.so");
}

std::string statreport_path() {
  return build_path("statreport");
}

std::string program(const std::string& name) {
  return build_path("tests/programs/" + name);
}

}  // namespace libstat::test
