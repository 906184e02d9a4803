// The sections of an ELF file, decompressed when first read.
#pragma once

#include <libelf.h>

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "reporter/descriptor.h"

namespace libstat {

// A private copy: writing to it does not change the file.
using SectionBytes = std::span<uint8_t>;

using OwnedElf = std::unique_ptr<Elf, int (*)(Elf*)>;

// The result outlives the descriptor, since a program may have more modules than we may have descriptors.
OwnedElf map_elf(const Descriptor& file);

class ElfFile {
 public:
  // A file that is not ELF has no sections.
  explicit ElfFile(const Descriptor& file);

  [[nodiscard]] Elf* elf() const { return elf_.get(); }
  [[nodiscard]] bool has_section(const std::string& name) const { return sections_.contains(name); }
  [[nodiscard]] uint64_t first_code_address() const { return first_code_address_; }

  // Empty if the section is absent or damaged.
  SectionBytes section(const std::string& name);

 private:
  struct Section {
    Elf_Scn* handle = nullptr;
    bool gnu_compressed = false;  // the older kind, named ".zdebug_*"
    bool read = false;
    SectionBytes bytes{};
    std::unique_ptr<uint8_t[]> buffer{};
  };

  static SectionBytes read(Section& section);

  OwnedElf elf_;
  std::map<std::string, Section> sections_;
  uint64_t first_code_address_ = UINT64_MAX;
};

// Bounds-checked reading. Past the end, every number is 0 and every slice is empty.
class SectionCursor {
 public:
  explicit SectionCursor(SectionBytes bytes) : rest_(bytes) {}

  [[nodiscard]] SectionBytes rest() const { return rest_; }
  SectionBytes take(uint64_t size);
  uint64_t number(size_t size);  // little-endian, of up to 8 bytes
  uint64_t leb128();

 private:
  SectionBytes rest_;
};

// As much of that range as lies within `bytes`.
SectionBytes slice(SectionBytes bytes, uint64_t offset, uint64_t size = UINT64_MAX);

}  // namespace libstat
