#include "reporter/symbols/split_dwarf.h"

#include <dwarf.h>

#include "reporter/symbols/locate.h"

namespace libstat {
namespace {

uint64_t unit_id(Dwarf_Die unit) {
  uint64_t id = 0;
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  return id;
}

// What a column of a package's index stands for. Null for a section that we do not read.
const char* indexed_section(uint64_t column_id, uint64_t version) {
  constexpr uint64_t kRangeListsColumn = 8;  // in version 2, macros
  if (column_id == DW_SECT_INFO) return ".debug_info.dwo";
  if (column_id == DW_SECT_ABBREV) return ".debug_abbrev.dwo";
  if (column_id == DW_SECT_LINE) return ".debug_line.dwo";
  if (column_id == DW_SECT_STR_OFFSETS) return ".debug_str_offsets.dwo";
  return column_id == kRangeListsColumn && version >= 5 ? ".debug_rnglists.dwo" : nullptr;
}

// One unit's part of each section, which is what its .dwo file held. See section 7.3.5 of DWARF 5.
std::optional<DwarfSections> sections_in_package(ElfFile& package, uint64_t id) {
  constexpr size_t kWord = sizeof(uint32_t);
  SectionCursor index(package.section(".debug_cu_index"));
  const uint64_t version = index.number(kWord);
  const uint64_t row_bytes = index.number(kWord) * kWord;
  const uint64_t row_count = index.number(kWord);
  const uint64_t slot_count = index.number(kWord);
  SectionCursor ids(index.take(slot_count * sizeof id));
  SectionCursor rows(index.take(slot_count * kWord));
  uint64_t row = 0;  // counted from 1
  while (row == 0 && !ids.rest().empty()) {
    const uint64_t candidate = rows.number(kWord);
    if (ids.number(sizeof id) == id) row = candidate;
  }
  if (row == 0) return std::nullopt;

  SectionCursor columns(slice(index.rest(), 0, row_bytes));
  SectionCursor offsets(slice(index.rest(), row * row_bytes));
  SectionCursor sizes(slice(index.rest(), (row_count + row) * row_bytes));
  DwarfSections sections{{".debug_str.dwo", package.section(".debug_str.dwo")}};
  while (!columns.rest().empty()) {
    const uint64_t offset = offsets.number(kWord);
    const uint64_t size = sizes.number(kWord);
    if (const char* name = indexed_section(columns.number(kWord), version))
      sections[name] = slice(package.section(name), offset, size);
  }
  return sections;
}

}  // namespace

const char* split_file_name(Dwarf_Die unit) {
  const char* name = string_attribute(unit, DW_AT_dwo_name);
  return name != nullptr ? name : string_attribute(unit, DW_AT_GNU_dwo_name);
}

std::optional<Dwarf_Die> SplitDwarf::read_unit(DwarfSections sections, Dwarf_Die skeleton) {
  // The unit's addresses, and before DWARF 5 its ranges, stay in the binary, where the skeleton says.
  const Dwarf_Word addresses = number_attribute(skeleton, DW_AT_addr_base)
                                   .value_or(number_attribute(skeleton, DW_AT_GNU_addr_base).value_or(0));
  sections[".debug_addr.dwo"] = slice(skeletons_.section(".debug_addr"), addresses);
  sections[".debug_ranges.dwo"] = slice(skeletons_.section(".debug_ranges"),
                                        number_attribute(skeleton, DW_AT_GNU_ranges_base).value_or(0));
  for (const Dwarf_Die& unit : views_.emplace_back(sections).units()) {
    if (unit_id(unit) == unit_id(skeleton)) return unit;
  }
  views_.pop_back();
  return std::nullopt;
}

std::optional<Dwarf_Die> SplitDwarf::find(Dwarf_Die skeleton) {
  if (!packages_) {
    packages_.emplace();
    for (const std::string& path : package_paths(module_, options_))
      packages_->emplace_back(open_regular(path));
  }
  for (ElfFile& package : *packages_) {
    const auto sections = sections_in_package(package, unit_id(skeleton));
    if (const auto unit = sections ? read_unit(*sections, skeleton) : std::nullopt) return unit;
  }
  const char* directory = string_attribute(skeleton, DW_AT_comp_dir);
  for (const std::string& path : split_file_paths(module_, directory != nullptr ? directory : "",
                                                  split_file_name(skeleton), options_)) {
    ElfFile& file = files_.emplace_back(open_regular(path));
    if (const auto unit = read_unit(dwarf_sections(file, ".dwo"), skeleton)) return unit;
    files_.pop_back();
  }
  return std::nullopt;
}

}  // namespace libstat
