#include "reporter/symbols/locate.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

using Paths = std::vector<std::string>;
using FileTest = std::function<bool(const ElfFile&, const struct stat&)>;

Descriptor open_first(const Paths& paths, const FileTest& accept) {
  for (const std::string& path : paths) {
    Descriptor descriptor = open_regular(path);
    struct stat status {};
    if (fstat(descriptor.get(), &status) != 0) continue;
    const ElfFile file(descriptor);
    if (elf_kind(file.elf()) == ELF_K_ELF && accept(file, status)) return descriptor;
  }
  return Descriptor();
}

bool has_build_id(Elf* elf, std::span<const uint8_t> wanted) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  if (size <= 0) return false;
  // A trace keeps only the start of an unusually long id.
  const size_t kept = std::min(static_cast<size_t>(size), sizeof format::ModuleRecord::build_id);
  return wanted.size() == kept &&
         std::equal(wanted.begin(), wanted.end(), static_cast<const uint8_t*>(bytes));
}

bool has_crc(Elf* elf, uint32_t crc) {
  size_t size = 0;
  const char* bytes = elf_rawfile(elf, &size);
  return bytes != nullptr && crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size) == crc;
}

Paths debug_roots(const SymbolOptions& options) {
  Paths roots = options.debug_dirs;
  if (!options.sysroot.empty()) roots.push_back(options.sysroot + "/usr/lib/debug");
  roots.emplace_back("/usr/lib/debug");
  return roots;
}

Paths build_id_paths(std::span<const uint8_t> id, const SymbolOptions& options) {
  Paths paths;
  if (id.empty()) return paths;
  for (const std::string& root : debug_roots(options)) {
    paths.push_back(
        fmt::format("{}/.build-id/{:02x}/{:02x}.debug", root, id[0], fmt::join(id.subspan(1), "")));
  }
  return paths;
}

// A build id tells the right file whatever it is called.
void add_files_in_debug_dirs(const SymbolOptions& options, Paths& paths) {
  for (const std::string& directory : options.debug_dirs) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(directory, unreadable)) {
      paths.push_back(entry.path());
    }
  }
}

std::string directory_of(const std::string& path) {
  return path.substr(0, path.size() - base_name(path).size());
}

enum class ServedFile { debug_file, binary };

// libdwfl's own finders ask debuginfod whenever DEBUGINFOD_URLS is set, so they run only on request.
Descriptor fetch(std::span<const uint8_t> id, ServedFile kind, const SymbolOptions& options) {
  if (!options.debuginfod || id.empty()) return Descriptor();
  static constexpr Dwfl_Callbacks kFinders{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                           dwfl_offline_section_address, nullptr};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&kFinders), dwfl_end);
  Dwfl_Module* module = session ? dwfl_report_module(session.get(), "module", 0, 1) : nullptr;
  if (module == nullptr) throw std::bad_alloc();
  dwfl_module_report_build_id(module, id.data(), id.size(), 0);
  char* path = nullptr;
  Elf* elf = nullptr;
  Descriptor file(
      kind == ServedFile::binary
          ? dwfl_build_id_find_elf(module, nullptr, "module", 0, &path, &elf)
          : dwfl_standard_find_debuginfo(module, nullptr, "module", 0, nullptr, nullptr, 0, &path));
  elf_end(elf);
  std::free(path);
  return file;
}

}  // namespace

std::optional<DebugLink> debug_link(const ElfFile& binary) {
  GElf_Word crc = 0;
  const char* name =
      binary.has_section(".gnu_debuglink") ? dwelf_elf_gnu_debuglink(binary.elf(), &crc) : nullptr;
  return name != nullptr ? std::optional(DebugLink{name, crc}) : std::nullopt;
}

Descriptor open_regular(const std::string& path) {
  struct stat status {};
  // Merely opening a device or a pipe can have effects. The kernel's own files claim to be empty.
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return Descriptor();
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

Descriptor open_binary(const Module& module, const SymbolOptions& options, bool& other_build) {
  const auto is_recorded_build = [&](const ElfFile& file, const struct stat& status) {
    const uint64_t modified_unix_ns = static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                                      static_cast<uint64_t>(status.st_mtim.tv_nsec);
    const bool same = module.build_id.empty() ? module.file_bytes == static_cast<uint64_t>(status.st_size) &&
                                                    module.modified_unix_ns == modified_unix_ns
                                              : has_build_id(file.elf(), module.build_id);
    other_build |= !same;
    return same;
  };
  Paths paths{options.sysroot + module.path};
  if (!options.sysroot.empty()) paths.push_back(module.path);
  for (const std::string& directory : options.debug_dirs) {
    paths.push_back(fmt::format("{}/{}", directory, base_name(module.path)));
  }
  Descriptor file = open_first(paths, is_recorded_build);
  if (file.get() < 0) file = open_debug_file(module, std::nullopt, options);
  return file.get() >= 0 ? std::move(file) : fetch(module.build_id, ServedFile::binary, options);
}

Descriptor open_debug_file(const Module& module, const std::optional<DebugLink>& link,
                           const SymbolOptions& options) {
  const std::string directory = directory_of(module.path);
  const std::string name = link ? link->name : fmt::format("{}.debug", base_name(module.path));

  Paths paths = build_id_paths(module.build_id, options);
  paths.push_back(fmt::format("{}{}{}", options.sysroot, directory, name));
  paths.push_back(fmt::format("{}{}.debug/{}", options.sysroot, directory, name));
  for (const std::string& root : debug_roots(options)) {
    paths.push_back(fmt::format("{}{}{}", root, directory, name));
    paths.push_back(fmt::format("{}/{}", root, name));
  }
  if (!module.build_id.empty()) add_files_in_debug_dirs(options, paths);

  // A stripped copy has the same build id, and must not hide a fuller one.
  const auto open_with = [&](const char* section) {
    return open_first(paths, [&](const ElfFile& file, const struct stat&) {
      return file.has_section(section) &&
             (module.build_id.empty() ? link && has_crc(file.elf(), link->crc)
                                      : has_build_id(file.elf(), module.build_id));
    });
  };
  Descriptor file = open_with(".debug_info");
  if (file.get() < 0) file = fetch(module.build_id, ServedFile::debug_file, options);
  return file.get() >= 0 ? std::move(file) : open_with(".symtab");
}

Descriptor open_shared_debug_file(ElfFile& debug_file, const Module& module, const SymbolOptions& options) {
  // A path, a zero byte and a build id.
  const SectionBytes link = debug_file.section(".gnu_debugaltlink");
  const std::string path(link.begin(), std::ranges::find(link, 0));
  const SectionBytes build_id = slice(link, path.size() + 1);
  if (build_id.empty()) return Descriptor();

  Paths paths = build_id_paths(build_id, options);
  paths.push_back(options.sysroot + (path.starts_with('/') ? "" : directory_of(module.path)) + path);
  if (const size_t at = path.find("/.dwz/"); at != std::string::npos) {
    for (const std::string& root : debug_roots(options)) paths.push_back(root + path.substr(at));
  }
  add_files_in_debug_dirs(options, paths);
  Descriptor file = open_first(paths, [&](const ElfFile& candidate, const struct stat&) {
    return has_build_id(candidate.elf(), build_id);
  });
  return file.get() >= 0 ? std::move(file) : fetch(build_id, ServedFile::debug_file, options);
}

Paths package_paths(const Module& module, const SymbolOptions& options) {
  Paths paths{options.sysroot + module.path + ".dwp"};
  for (const std::string& root : debug_roots(options)) {
    paths.push_back(fmt::format("{}{}.dwp", root, module.path));
    paths.push_back(fmt::format("{}/{}.dwp", root, base_name(module.path)));
  }
  return paths;
}

Paths split_file_paths(const Module& module, const std::string& build_directory, const std::string& name,
                       const SymbolOptions& options) {
  const std::string as_built = std::filesystem::path(build_directory) / name;
  Paths paths{as_built};
  if (!options.sysroot.empty()) paths.push_back(options.sysroot + "/" + as_built);
  // A build tree may have been moved whole, or its files gathered in one place.
  Paths directories = options.debug_dirs;
  directories.push_back(options.sysroot + directory_of(module.path));
  for (const std::string& directory : directories) {
    paths.push_back(fmt::format("{}/{}", directory, name));
    paths.push_back(fmt::format("{}/{}", directory, base_name(name)));
  }
  return paths;
}

}  // namespace libstat
