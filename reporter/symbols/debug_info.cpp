#include "reporter/symbols/debug_info.h"

#include <dwarf.h>

#include <filesystem>

#include "reporter/symbols/demangle.h"

namespace libstat {
namespace {

// Far above what compilers write; it keeps a damaged file from exhausting the stack.
constexpr int kMaxDieNesting = 256;

void for_each_child(Dwarf_Die parent, const auto& visit) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    visit(child);
  }
}

template <class Value>
void add_die_ranges(Dwarf_Die die, const Value& value, AddressRanges<Value>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    ranges.add(start, end, value);
  }
}

void index_functions(Dwarf_Die scope, bool everywhere, AddressRanges<Dwarf_Die>& functions, int depth = 0) {
  if (depth > kMaxDieNesting) return;
  for_each_child(scope, [&](Dwarf_Die die) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) add_die_ranges(die, die, functions);
    if (everywhere || tag == DW_TAG_namespace) index_functions(die, everywhere, functions, depth + 1);
  });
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

// The entry that stands in the function's own namespace or class.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < kMaxDieNesting; step++) {
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &target) == nullptr &&
        dwarf_formref_die(dwarf_attr(&die, DW_AT_specification, &attribute), &target) == nullptr) {
      break;
    }
    die = target;
  }
  return die;
}

void place_frame(Frame& frame, Dwarf_Die unit, const char* file, Dwarf_Word line) {
  if (file == nullptr) return;
  const char* directory = string_attribute(unit, DW_AT_comp_dir);
  // Where the directory is itself relative, libdw's path starts with it already.
  const bool rooted = directory != nullptr && directory[0] == '/';
  frame.file = (std::filesystem::path(rooted ? directory : "") / file).lexically_normal();
  if (line != 0) frame.line = static_cast<uint32_t>(line);
}

const char* calling_file(Dwarf_Die unit, Dwarf_Die inlined) {
  Dwarf_Files* files = nullptr;
  const auto index = number_attribute(inlined, DW_AT_call_file);
  if (!index || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return nullptr;
  return dwarf_filesrc(files, *index, nullptr, nullptr);
}

}  // namespace

DebugInfo::DebugInfo(Dwarf* dwarf) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0) {
    add_die_ranges(die, units_.size(), unit_ranges_);
    units_.push_back({die, die, Unit::Indexed::nothing, {}});
  }
  unit_ranges_.sort();
}

std::optional<Dwarf_Die> DebugInfo::function_at(Unit& unit, uint64_t address) {
  if (unit.indexed == Unit::Indexed::nothing) {
    uint8_t type = 0;
    Dwarf_Die split{};
    dwarf_cu_info(unit.lines.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
    if (type == DW_UT_skeleton && split.addr != nullptr) unit.root = split;
  }
  // Few functions are nested in classes or other functions, and those hold most of a unit's entries.
  while (unit.functions.find(address) == nullptr && unit.indexed != Unit::Indexed::all_functions) {
    const bool everywhere = unit.indexed == Unit::Indexed::outer_functions;
    index_functions(unit.root, everywhere, unit.functions);
    unit.functions.sort();
    unit.indexed = everywhere ? Unit::Indexed::all_functions : Unit::Indexed::outer_functions;
  }
  const auto* found = unit.functions.find(address);
  return found == nullptr ? std::nullopt : std::optional(found->value);
}

const std::vector<Dwarf_Die>& DebugInfo::children(Dwarf_Die parent) {
  auto [entry, added] = children_.try_emplace(parent.addr);
  std::vector<Dwarf_Die>& list = entry->second;
  if (added) for_each_child(parent, [&](Dwarf_Die child) { list.push_back(child); });
  return list;
}

std::string DebugInfo::qualified_name(Dwarf_Die function) {
  Dwarf_Die target = declaration_of(function);
  Dwarf_Die scope;
  std::string name;
  if (dwarf_diecu(&target, &scope, nullptr, nullptr) == nullptr) return name;
  // Entries lie in the file in preorder, so the last child that starts before the target holds it.
  for (int depth = 0; depth < kMaxDieNesting && scope.addr != target.addr; depth++) {
    const std::vector<Dwarf_Die>& list = children(scope);
    const auto after = std::partition_point(list.begin(), list.end(),
                                            [&](const Dwarf_Die& die) { return die.addr <= target.addr; });
    if (after == list.begin()) break;
    scope = after[-1];
    const int tag = dwarf_tag(&scope);
    if (tag == DW_TAG_lexical_block) continue;
    if (!name.empty()) name += "::";
    const char* part = dwarf_diename(&scope);
    name += part != nullptr ? part : tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
  }
  return name;
}

void DebugInfo::name_frame(Frame& frame, Dwarf_Die function, const char* symbol) {
  const char* mangled = string_attribute(function, DW_AT_linkage_name);
  if (mangled == nullptr) mangled = string_attribute(function, DW_AT_MIPS_linkage_name);
  // GCC records none for a function that is local to its file.
  if (mangled == nullptr && symbol != nullptr && std::string_view(symbol).starts_with("_Z")) mangled = symbol;
  if (mangled == nullptr && dwarf_diename(&function) != nullptr) {
    frame.function = qualified_name(function);
  } else if (mangled != nullptr || symbol != nullptr) {
    Demangled demangled = demangle(mangled != nullptr ? mangled : symbol);
    frame.function = std::move(demangled.name);
    frame.rust = demangled.rust;
  }
}

std::vector<Frame> DebugInfo::frames(uint64_t address, const char* symbol) {
  const auto* covering = unit_ranges_.find(address);
  if (covering == nullptr) return {};
  Unit& unit = units_[covering->value];

  std::vector<Dwarf_Die> calls;  // outermost first
  std::optional<Dwarf_Die> scope = function_at(unit, address);
  for (int depth = 0; scope && depth < kMaxDieNesting; depth++) {
    if (dwarf_tag(&*scope) != DW_TAG_lexical_block) calls.push_back(*scope);
    const std::vector<Dwarf_Die>& list = children(*scope);
    const auto inner = std::find_if(list.begin(), list.end(), [&](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      return (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
             dwarf_haspc(&die, address) > 0;
    });
    scope = inner == list.end() ? std::nullopt : std::optional(*inner);
  }

  std::vector<Frame> frames(std::max<size_t>(calls.size(), 1));
  if (Dwarf_Line* row = dwarf_getsrc_die(&unit.lines, address)) {
    int line = 0;
    dwarf_lineno(row, &line);
    place_frame(frames[0], unit.lines, dwarf_linesrc(row, nullptr, nullptr), static_cast<Dwarf_Word>(line));
  }
  for (size_t i = 0; i < calls.size(); i++) {
    const Dwarf_Die call = calls[calls.size() - 1 - i];
    frames[i].inlined = i + 1 < calls.size();
    name_frame(frames[i], call, frames[i].inlined ? nullptr : symbol);
    if (!frames[i].inlined) break;
    place_frame(frames[i + 1], unit.lines, calling_file(unit.lines, call),
                number_attribute(call, DW_AT_call_line).value_or(0));
  }
  return frames;
}

}  // namespace libstat
