#include "reporter/launch/preload.h"

#include <fmt/format.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "reporter/environment.h"
#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr std::string_view kShimName = "libstat.so";

// Everyone may read it, since the program may change its user. Nobody else may have made it.
void make_own_directory(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0) chmod(path.c_str(), 0755);
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) throw_system_error("cannot create " + path);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022) != 0) {
    throw Error(path + ": is not a directory that only you can write; remove it");
  }
}

// A chroot may have no /proc. The path that we were started by is then the only trace of our file.
std::filesystem::path own_executable() {
  std::error_code no_proc;
  const auto path = std::filesystem::read_symlink("/proc/self/exe", no_proc);
  return no_proc ? std::filesystem::canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN))) : path;
}

std::vector<std::string> inherited_preloads() {
  std::string text = environment_value("LD_PRELOAD");
  std::replace(text.begin(), text.end(), ':', ' ');
  std::istringstream words(text);
  std::vector<std::string> libraries;
  for (std::string word; std::getline(words, word, ' ');) {
    if (!word.empty()) libraries.push_back(word);
  }
  return libraries;
}

}  // namespace

std::string find_shim() {
  const auto directory = own_executable().parent_path();
  for (const auto& candidate : {directory / kShimName, directory.parent_path() / "lib" / kShimName}) {
    if (access(candidate.c_str(), R_OK) == 0) return candidate;
  }
  throw Error(
      fmt::format("{} is neither in {} nor in ../lib; build or install it", kShimName, directory.string()));
}

// LD_PRELOAD has no quoting, so an awkward path gets a link. That stays, for descendants that outlive us.
std::string preloadable(const std::string& library) {
  if (library.find_first_of(" :$") == std::string::npos) return library;
  const std::string links = fmt::format("/tmp/libstat-{}", geteuid());
  const std::string directory = fmt::format("{}/{:x}", links, std::hash<std::string>()(library));
  make_own_directory(links);
  make_own_directory(directory);
  std::string name = std::filesystem::path(library).filename();
  std::replace_if(
      name.begin(), name.end(), [](char byte) { return byte == ' ' || byte == ':' || byte == '$'; }, '_');
  std::string link = directory + "/" + name;
  if (symlink(library.c_str(), link.c_str()) != 0 && errno != EEXIST)
    throw_system_error("cannot create " + link);
  return link;
}

std::string preload_variable(const std::optional<std::string>& shim,
                             const std::optional<Allocator>& allocator) {
  std::vector<std::string> libraries;
  for (const std::string& library : inherited_preloads()) {
    const bool replaced = base_name(library) == kShimName || (allocator && allocator_family(library));
    if (!replaced) libraries.push_back(library);
  }
  if (allocator) {
    // Ahead of the others, libc would undo whatever else they interpose.
    const auto place = allocator->family == "glibc" ? libraries.end() : libraries.begin();
    libraries.insert(place, allocator->libraries.begin(), allocator->libraries.end());
  }
  if (shim) libraries.insert(libraries.begin(), preloadable(*shim));
  return fmt::format("LD_PRELOAD={}", fmt::join(libraries, ":"));
}

}  // namespace libstat
