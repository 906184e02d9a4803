// The names in one module. Its files, symbol table and DWARF are each read when first needed.
#pragma once

#include <elfutils/libdwfl.h>

#include <memory>

#include "reporter/model/stacks.h"
#include "reporter/symbols/debug_info.h"
#include "reporter/symbols/options.h"

namespace libstat {

class ModuleSymbols {
 public:
  enum class Status { unopened, found, missing, other_build };

  ModuleSymbols(Module module, const SymbolOptions& options)
      : module_(std::move(module)), options_(options) {}

  // Innermost first, and never empty.
  std::vector<Frame> frames(uint64_t address, bool with_lines);
  std::optional<std::string> data_symbol(uint64_t address);

  // What would bring the names or lines that are missing. Only for a module that was found.
  [[nodiscard]] std::string advice() const;
  [[nodiscard]] bool lacks_split_dwarf() const {
    return debug_info_ && debug_info_->missing_split_file() != nullptr;
  }

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] Status status() const { return status_; }

 private:
  static int find_elf(Dwfl_Module* handle, void** self, const char* name, Dwarf_Addr base, char** path,
                      Elf** elf);
  static int find_debuginfo(Dwfl_Module* handle, void** self, const char* name, Dwarf_Addr base,
                            const char* path, const char* link, GElf_Word crc, char** debug_path);
  void load_symbols();
  DebugInfo& debug_info();

  Module module_;
  const SymbolOptions& options_;
  Status status_ = Status::unopened;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  Dwfl_Module* handle_ = nullptr;
  AddressRanges<const char*> functions_, objects_;
  std::optional<ElfFile> binary_;
  std::optional<ElfFile> debug_file_;
  std::optional<DebugInfo> debug_info_;
};

}  // namespace libstat
