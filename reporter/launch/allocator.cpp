#include "reporter/launch/allocator.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <gnu/lib-names.h>
#include <paths.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <memory>
#include <sstream>

#include "reporter/files.h"
#include "reporter/launch/capture.h"
#include "reporter/launch/preload.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

struct Family {
  std::string_view name;
  std::string_view file_prefix;
  std::string_view package;
  std::array<std::string_view, 3> sonames;
};

constexpr Family kFamilies[] = {
    {"glibc", "libc.so", "libc6", {LIBC_SO}},
    {"mimalloc",
     "libmimalloc",
     "libmimalloc-dev",
     {"libmimalloc.so.3", "libmimalloc.so.2", "libmimalloc.so"}},
    {"jemalloc", "libjemalloc", "libjemalloc2", {"libjemalloc.so.2", "libjemalloc.so"}},
    {"tcmalloc", "libtcmalloc", "libtcmalloc-minimal4", {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"}},
};

const Family* family_named(std::string_view name) {
  const auto* found = std::find_if(std::begin(kFamilies), std::end(kFamilies),
                                   [name](const Family& family) { return family.name == name; });
  return found != std::end(kFamilies) ? found : nullptr;
}

// Empty for a script or a static program.
std::optional<std::string> loader_of(const std::string& program) {
  const Descriptor file(open(program.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; i++) {
    char path[PATH_MAX] = {};
    if (segment.p_type == PT_INTERP &&
        pread(file.get(), path, sizeof path - 1, static_cast<off_t>(segment.p_offset)) > 0) {
      return path;
    }
  }
  return std::nullopt;
}

// The files that the loader would load for a program, as ldd finds them. No code of theirs is run.
std::vector<std::string> loaded_files(const std::string& program, std::string_view preload) {
  const std::optional<std::string> loader = loader_of(program);
  if (!loader) return {};
  const Launch list{{*loader, "--list", program}, {fmt::format("LD_PRELOAD={}", preload)}};
  std::istringstream lines(quiet_output(list).value_or(""));
  std::vector<std::string> files;
  // "\tNAME => PATH (0xADDRESS)" or "\tPATH (0xADDRESS)"
  for (std::string line; std::getline(lines, line);) {
    const size_t arrow = line.find(" => ");
    const size_t start = arrow != std::string::npos ? arrow + 4 : 1;
    if (line.starts_with('\t')) files.push_back(line.substr(start, line.rfind(" (0x") - start));
  }
  return files;
}

std::optional<std::string> resolve_library(std::string_view name, const std::string& program) {
  // The loader needs a dynamic program to list, and the one to be run may be a script.
  for (const std::string& file : loaded_files(loader_of(_PATH_BSHELL) ? _PATH_BSHELL : program, name)) {
    if (base_name(file) == base_name(name)) return preloadable(std::filesystem::absolute(file));
  }
  return std::nullopt;
}

// Allocators bring their own operator new, so a program linked to one needs its C++ runtime's put first too.
// The shim sees to that in descendants, but only from their first call to it.
std::vector<std::string> glibc_libraries(const std::string& program) {
  std::vector<std::string> libraries{LIBC_SO};
  bool has_allocator = false;
  for (const std::string& file : loaded_files(program, "")) {
    const std::string_view name = base_name(file);
    has_allocator |=
        allocator_family(file).value_or("glibc") != "glibc" || name.starts_with("libtbbmalloc_proxy");
    if (name.starts_with("libstdc++.so") || name.starts_with("libc++abi.so")) {
      libraries.push_back(preloadable(std::filesystem::absolute(file)));
    }
  }
  if (!has_allocator) libraries.resize(1);
  return libraries;
}

// The shim names an allocator by its family if it knows that, whatever the file is called.
bool is_allocator(const Allocator& allocator, const std::string& recorded) {
  if (recorded == allocator.family) return true;
  const std::string& library = allocator.libraries.front();
  if (family_named(recorded) != nullptr) return !allocator.family && recorded != "glibc";
  return base_name(library).starts_with(recorded);
}

}  // namespace

std::optional<std::string> allocator_family(const std::string& library) {
  for (const Family& family : kFamilies) {
    if (base_name(library).starts_with(family.file_prefix)) return std::string(family.name);
  }
  return std::nullopt;
}

Allocator find_allocator(const std::string& name, const std::string& program_path) {
  if (name == "glibc") return {name, name, glibc_libraries(program_path)};
  if (const Family* family = family_named(name)) {
    for (const std::string_view soname : family->sonames) {
      if (soname.empty()) continue;
      if (const auto library = resolve_library(soname, program_path)) return {name, name, {*library}};
    }
    throw Error(fmt::format("{} is not installed; install {}, or give its path", name, family->package));
  }
  if (!std::filesystem::exists(name)) {
    throw Error(fmt::format(
        "unknown allocator '{}'; use glibc, mimalloc, jemalloc, tcmalloc or a library's path", name));
  }
  const auto library = resolve_library(preloadable(std::filesystem::absolute(name)), program_path);
  if (!library) throw Error(name + ": the loader cannot preload it; give a shared library for this machine");
  return {name, allocator_family(name), {*library}};
}

std::optional<std::string> verify_allocator(const Allocator& allocator, const Run& run) {
  bool used = false;
  const Process* exception = nullptr;
  for (const Process& process : run.processes) {
    const bool uses = process.allocator && is_allocator(allocator, *process.allocator);
    used |= uses;
    if (!uses && exception == nullptr) exception = &process;
  }
  if (exception == nullptr) return std::nullopt;
  const std::string problem =
      fmt::format("{} did not run on {}{}", program_name(exception->command), allocator.name,
                  exception->allocator ? " but on " + *exception->allocator : "");
  if (used) return problem;
  throw Error(problem +
              "; the library must define malloc, and the program must be dynamic and not define its own");
}

}  // namespace libstat
