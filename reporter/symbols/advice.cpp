#include "reporter/symbols/advice.h"

#include <fmt/core.h>

#include <cstring>
#include <filesystem>

#include "reporter/files.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

bool is_system_file(std::string_view path) {
  if (path.starts_with("/usr/")) return !path.starts_with("/usr/local/") && !path.starts_with("/usr/src/");
  return path.starts_with("/lib") || path.starts_with("/bin/") || path.starts_with("/sbin/");
}

// As `dpkg --search` would, which is many times slower and cannot be had in every sysroot.
std::optional<std::string> debian_package_of(std::string_view path, const std::string& sysroot) {
  // /lib and /usr/lib are one directory, and a package may list either.
  if (path.starts_with("/usr/")) path.remove_prefix(std::strlen("/usr"));
  const std::string lines[] = {fmt::format("\n{}\n", path), fmt::format("\n/usr{}\n", path)};
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(sysroot + "/var/lib/dpkg/info", unreadable)) {
    if (entry.path().extension() != ".list" || open_regular(entry.path()).get() < 0) continue;
    const std::string files = read_file(entry.path());
    for (const std::string& line : lines) {
      if (memmem(files.data(), files.size(), line.data(), line.size()) == nullptr) continue;
      const std::string package = entry.path().stem();
      return package.substr(0, package.find(':'));
    }
  }
  return std::nullopt;
}

// Debian makes a -dbgsym package for each, except for the few that have a -dbg package of their own.
std::string debian_debug_package(const std::string& package) {
  if (package == "libc6") return "libc6-dbg";
  if (package.starts_with("python3.") || package.starts_with("libpython3."))
    return package.substr(0, package.find('-')) + "-dbg";
  return package + "-dbgsym";
}

}  // namespace

std::string debug_info_advice(const Module& module, const ElfFile& binary, const SymbolOptions& options) {
  // Distributions leave a link to the debug file in all that they strip.
  const std::optional<DebugLink> link = debug_link(binary);
  if (link && is_system_file(module.path)) {
    if (const auto package = debian_package_of(module.path, options.sysroot))
      return fmt::format("install {}", debian_debug_package(*package));
    if (std::error_code absent; std::filesystem::exists(options.sysroot + "/var/lib/rpm", absent))
      return fmt::format("dnf debuginfo-install $(rpm -qf {})", command_text({module.path}));
  }
  if (link) return fmt::format("give {} with --debug-dir", link->name);
  if (binary.has_section(".debug_info")) return "build all of it with -g";
  return binary.has_section(".symtab") ? "build it with -g" : "give an unstripped build with --debug-dir";
}

}  // namespace libstat
