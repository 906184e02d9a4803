#include "reporter/symbols/module_symbols.h"

#include <fmt/core.h>
#include <unistd.h>

#include "reporter/symbols/advice.h"
#include "reporter/symbols/demangle.h"
#include "reporter/symbols/locate.h"
#include "reporter/text/strings.h"

namespace libstat {

// libdwfl serves only to find the fullest symbol table, which may be in a debug file or in .gnu_debugdata.
int ModuleSymbols::find_elf(Dwfl_Module* /*handle*/, void** self, const char* /*name*/, Dwarf_Addr /*base*/,
                            char** /*path*/, Elf** elf) {
  auto& symbols = *static_cast<ModuleSymbols*>(*self);
  bool other_build = false;
  const Descriptor file = open_binary(symbols.module_, symbols.options_, other_build);
  symbols.status_ = file.get() >= 0 ? Status::found : other_build ? Status::other_build : Status::missing;
  if (file.get() >= 0) {
    symbols.binary_.emplace(file);
    *elf = map_elf(file).release();
  }
  return -1;
}

int ModuleSymbols::find_debuginfo(Dwfl_Module* /*handle*/, void** self, const char* /*name*/,
                                  Dwarf_Addr /*base*/, const char* /*path*/, const char* /*link*/,
                                  GElf_Word /*crc*/, char** /*debug_path*/) {
  const auto& symbols = *static_cast<ModuleSymbols*>(*self);
  if (!symbols.binary_) return -1;
  return dup(open_debug_file(symbols.module_, debug_link(*symbols.binary_), symbols.options_).get());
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

DebugInfo& ModuleSymbols::debug_info() {
  if (debug_info_) return *debug_info_;
  if (!binary_->has_section(".debug_info"))
    debug_file_.emplace(open_debug_file(module_, debug_link(*binary_), options_));
  return debug_info_.emplace(debug_file_ ? *debug_file_ : *binary_, module_, options_);
}

std::string ModuleSymbols::advice() const {
  if (!lacks_split_dwarf()) return debug_info_advice(module_, *binary_, options_);
  return fmt::format("give {} or {}.dwp with --debug-dir", base_name(debug_info_->missing_split_file()),
                     base_name(module_.path));
}

std::vector<Frame> ModuleSymbols::frames(uint64_t address, bool with_lines) {
  load_symbols();
  const auto* symbol = functions_.find(address);
  std::vector<Frame> frames;
  if (with_lines && binary_) frames = debug_info().frames(address, symbol);
  if (frames.empty()) frames.emplace_back();
  if (Frame& outermost = frames.back(); !outermost.function && symbol != nullptr) {
    Demangled demangled = demangle(symbol->value);
    outermost.function = std::move(demangled.name);
    outermost.rust_library = demangled.rust_library;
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
