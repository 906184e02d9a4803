#include "reporter/symbols/module_symbols.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "reporter/symbols/demangle.h"
#include "reporter/symbols/locate.h"

namespace libstat {

// libdwfl's own finders ask debuginfod whenever DEBUGINFOD_URLS is set, so they run only on request.
int ModuleSymbols::find_elf(Dwfl_Module* handle, void** self, const char* name, Dwarf_Addr base, char** path,
                            Elf** elf) {
  auto& symbols = *static_cast<ModuleSymbols*>(*self);
  const std::vector<uint8_t>& id = symbols.module_.build_id;
  bool other_build = false;
  int fd = open_binary(symbols.module_, symbols.options_, other_build);
  // A debug file has every name, so it serves when the binary is gone.
  if (fd < 0) fd = open_debug_file(symbols.module_, std::nullopt, symbols.options_);
  if (fd < 0 && symbols.options_.debuginfod && !id.empty()) {
    dwfl_module_report_build_id(handle, id.data(), id.size(), 0);
    fd = dwfl_standard_find_debuginfo(handle, self, name, base, nullptr, nullptr, 0, path);
    if (fd < 0) fd = dwfl_build_id_find_elf(handle, self, name, base, path, elf);
  }
  symbols.status_ = fd >= 0 ? Status::found : other_build ? Status::other_build : Status::missing;
  if (fd < 0 || *elf != nullptr) return fd;
  // A program may have more modules than this one may have descriptors.
  *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, nullptr);
  elf_cntl(*elf, ELF_C_FDREAD);
  close(fd);
  return -1;
}

int ModuleSymbols::find_debuginfo(Dwfl_Module* handle, void** self, const char* name, Dwarf_Addr base,
                                  const char* /*path*/, const char* link, GElf_Word crc, char** debug_path) {
  const auto& symbols = *static_cast<ModuleSymbols*>(*self);
  constexpr Dwarf_Addr kNotLoaded = ~Dwarf_Addr{0};
  Dwarf_Addr dwarf_bias = kNotLoaded;
  dwfl_module_info(handle, nullptr, nullptr, nullptr, &dwarf_bias, nullptr, nullptr, nullptr);
  int fd = -1;
  if (dwarf_bias == kNotLoaded) {
    fd =
        open_debug_file(symbols.module_, link == nullptr ? std::nullopt : std::optional(DebugLink{link, crc}),
                        symbols.options_);
  } else {
    // With DWARF already loaded, libdwfl is asking for the file that it refers to.
    const void* id = nullptr;
    const ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwfl_module_getdwarf(handle, &dwarf_bias), &link, &id);
    if (size <= 0) return -1;
    fd = open_shared_debug_file(link, {static_cast<const uint8_t*>(id), static_cast<size_t>(size)},
                                symbols.options_);
  }
  if (fd >= 0 || !symbols.options_.debuginfod) return fd;
  return dwfl_standard_find_debuginfo(handle, self, name, base, nullptr, nullptr, 0, debug_path);
}

void ModuleSymbols::load_symbols() {
  if (status_ != Status::unopened) return;
  status_ = Status::missing;
  static constexpr Dwfl_Callbacks kCallbacks{find_elf, find_debuginfo, dwfl_offline_section_address, nullptr};
  session_.reset(dwfl_begin(&kCallbacks));
  // Addresses are the file's own, so where libdwfl believes the module to lie does not matter.
  if (session_) handle_ = dwfl_report_module(session_.get(), "module", 0, 1);
  if (handle_ == nullptr) throw std::bad_alloc();
  dwfl_report_end(session_.get(), nullptr, nullptr);
  void** user_data = nullptr;
  dwfl_module_info(handle_, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = this;

  // Backwards, so that a global name, which the table lists last, wins over a local alias.
  for (int i = dwfl_module_getsymtab(handle_) - 1; i > 0; i--) {
    GElf_Sym symbol;
    GElf_Addr loaded_at = 0;
    const char* name = dwfl_module_getsym_info(handle_, i, &symbol, &loaded_at, nullptr, nullptr, nullptr);
    if (name == nullptr || name[0] == '\0' || symbol.st_shndx == SHN_UNDEF) continue;
    // Only within its size: in a stripped file, the nearest symbol is some other function.
    const uint64_t end = symbol.st_value + symbol.st_size;
    const int type = GELF_ST_TYPE(symbol.st_info);
    if (type == STT_FUNC || type == STT_GNU_IFUNC) functions_.add(symbol.st_value, end, name);
    if (type == STT_OBJECT) objects_.add(symbol.st_value, end, name);
  }
  functions_.sort();
  objects_.sort();
}

DebugInfo* ModuleSymbols::debug_info() {
  if (!std::exchange(dwarf_tried_, true)) {
    Dwarf_Addr bias = 0;
    if (Dwarf* dwarf = dwfl_module_getdwarf(handle_, &bias)) debug_info_.emplace(dwarf);
  }
  return debug_info_ ? &*debug_info_ : nullptr;
}

std::vector<Frame> ModuleSymbols::frames(uint64_t address, bool with_lines) {
  load_symbols();
  const auto* symbol = functions_.find(address);
  std::vector<Frame> frames;
  if (DebugInfo* info = with_lines ? debug_info() : nullptr) {
    frames = info->frames(address, symbol == nullptr ? nullptr : symbol->value);
  }
  if (frames.empty()) frames.emplace_back();
  if (Frame& outermost = frames.back(); !outermost.function && symbol != nullptr) {
    Demangled demangled = demangle(symbol->value);
    outermost.function = std::move(demangled.name);
    outermost.rust = demangled.rust;
  }
  for (Frame& frame : frames) {
    frame.module = module_.path;
    frame.address = address;
  }
  return frames;
}

std::optional<std::string> ModuleSymbols::data_symbol(uint64_t address) {
  load_symbols();
  const auto* object = objects_.find(address);
  if (object == nullptr) return std::nullopt;
  std::string name = demangle(object->value).name;
  // GCC numbers the static variables of C functions: "lock.0".
  if (const size_t dot = name.find_last_not_of("0123456789");
      dot != std::string::npos && dot > 0 && name[dot] == '.') {
    name.resize(dot);
  }
  return address == object->start ? name : fmt::format("{}+{:#x}", name, address - object->start);
}

}  // namespace libstat
