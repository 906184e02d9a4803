#include "reporter/symbols/dwarf_view.h"

#include <cstring>

namespace libstat {
namespace {

// An ELF file that has only headers: a section for each name, and last the table of names.
std::vector<char> image_with_headers(const DwarfSections& sections) {
  std::string names(1, '\0');
  std::vector<Elf64_Shdr> headers(1);
  for (const auto& [name, bytes] : sections) {
    Elf64_Shdr& header = headers.emplace_back();
    header.sh_name = static_cast<Elf64_Word>(names.size());
    header.sh_type = SHT_PROGBITS;
    header.sh_size = 1;
    names.append(name).push_back('\0');
  }
  Elf64_Shdr& table = headers.emplace_back();
  table.sh_type = SHT_STRTAB;
  table.sh_offset = sizeof(Elf64_Ehdr) + headers.size() * sizeof(Elf64_Shdr);
  table.sh_size = names.size();

  Elf64_Ehdr file{};
  std::memcpy(file.e_ident, ELFMAG, SELFMAG);
  file.e_ident[EI_CLASS] = ELFCLASS64;
  file.e_ident[EI_DATA] = ELFDATA2LSB;
  file.e_ident[EI_VERSION] = file.e_version = EV_CURRENT;
  file.e_type = ET_DYN;
  file.e_shoff = file.e_ehsize = sizeof file;
  file.e_shentsize = sizeof(Elf64_Shdr);
  file.e_shnum = static_cast<Elf64_Half>(headers.size());
  file.e_shstrndx = file.e_shnum - 1;

  std::vector<char> image(table.sh_offset + table.sh_size);
  std::memcpy(image.data(), &file, sizeof file);
  std::memcpy(&image[file.e_shoff], headers.data(), headers.size() * sizeof(Elf64_Shdr));
  names.copy(&image[table.sh_offset], names.size());
  return image;
}

}  // namespace

DwarfSections dwarf_sections(ElfFile& file, const std::string& suffix) {
  DwarfSections sections;
  for (const char* name : {".debug_info", ".debug_abbrev", ".debug_str", ".debug_str_offsets", ".debug_line",
                           ".debug_line_str", ".debug_addr", ".debug_ranges", ".debug_rnglists"}) {
    sections[name + suffix] = file.section(name + suffix);
  }
  return sections;
}

DwarfView::DwarfView(const DwarfSections& sections) : image_(image_with_headers(sections)) {
  elf_.reset(elf_memory(image_.data(), image_.size()));
  Elf_Scn* section = nullptr;
  for (const auto& [name, bytes] : sections) {
    section = elf_nextscn(elf_.get(), section);
    // Which of the two libdw asks for depends on its version.
    for (Elf_Data* data : {elf_rawdata(section, nullptr), elf_getdata(section, nullptr)}) {
      if (data == nullptr) throw std::bad_alloc();
      data->d_buf = bytes.data();
      data->d_size = bytes.size();
    }
  }
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
}

std::vector<Dwarf_Die> DwarfView::units() const {
  std::vector<Dwarf_Die> roots;
  Dwarf_CU* unit = nullptr;
  for (Dwarf_Die root; dwarf_get_units(get(), unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
    // A unit of an unknown version has no root.
    if (root.addr != nullptr) roots.push_back(root);
  }
  return roots;
}

const char* string_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

std::optional<Dwarf_Word> number_attribute(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

}  // namespace libstat
