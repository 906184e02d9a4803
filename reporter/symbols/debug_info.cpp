#include "reporter/symbols/debug_info.h"

#include <dwarf.h>

#include <filesystem>

#include "reporter/symbols/demangle.h"
#include "reporter/symbols/line_program.h"
#include "reporter/symbols/locate.h"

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

// Whether a row is in the same file as the first row of the function that starts there.
bool is_in_own_file(Dwarf_Die unit, Dwarf_Line* row, uint64_t function_start) {
  Dwarf_Lines* rows = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&unit, &rows, &count) != 0) return false;
  for (size_t i = 0; i < count; i++) {
    Dwarf_Line* first = dwarf_onesrcline(rows, i);
    Dwarf_Addr address = 0;
    bool ends_sequence = false;
    dwarf_lineaddr(first, &address);
    dwarf_lineendsequence(first, &ends_sequence);
    if (address < function_start || ends_sequence) continue;
    return dwarf_linesrc(first, nullptr, nullptr) == dwarf_linesrc(row, nullptr, nullptr);
  }
  return false;
}

}  // namespace

void DebugInfo::for_each_range(const Unit& unit, Dwarf_Die die, const auto& visit) const {
  const bool has_list = unit.split_base != 0 && dwarf_hasattr(&die, DW_AT_ranges) != 0;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    // Until a list sets a base of its own, its entries count from the unit's.
    const Dwarf_Addr shift = has_list && base == 0 ? unit.split_base : 0;
    // A linker leaves the code that it discarded at or near address 0.
    if (start + shift >= file_.first_code_address()) visit(start + shift, end + shift);
  }
}

DebugInfo::DebugInfo(ElfFile& file, const Module& module, const SymbolOptions& options)
    : file_(file),
      shared_file_(open_shared_debug_file(file_, module, options)),
      shared_dwarf_(dwarf_sections(shared_file_)),
      dwarf_(dwarf_sections(file_)),
      split_(file_, module, options) {
  if (dwarf_.get() != nullptr) dwarf_setalt(dwarf_.get(), shared_dwarf_.get());
  for (const Dwarf_Die& die : dwarf_.units()) {
    const size_t index = units_.size();
    for_each_range(units_.emplace_back(Unit{die, die}), die,
                   [&](uint64_t start, uint64_t end) { unit_ranges_.add(start, end, index); });
  }
  unit_ranges_.sort();
}

void DebugInfo::prepare(Unit& unit) {
  if (const auto offset = number_attribute(unit.lines, DW_AT_stmt_list))
    move_discarded_lines_away(slice(file_.section(".debug_line"), *offset), file_.first_code_address());
  const char* split_file = split_file_name(unit.lines);
  if (split_file == nullptr) return;
  if (const auto root = split_.find(unit.lines)) {
    unit.root = *root;
    dwarf_lowpc(&unit.lines, &unit.split_base);
  } else {
    unit.lacks_split = true;
    if (missing_split_file_ == nullptr) missing_split_file_ = split_file;
  }
}

void DebugInfo::index_functions(Unit& unit, Dwarf_Die scope, bool everywhere, int depth) const {
  if (depth > kMaxDieNesting) return;
  for_each_child(scope, [&](Dwarf_Die die) {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram)
      for_each_range(unit, die, [&](uint64_t start, uint64_t end) { unit.functions.add(start, end, die); });
    if (everywhere || tag == DW_TAG_namespace) index_functions(unit, die, everywhere, depth + 1);
  });
}

std::optional<Dwarf_Die> DebugInfo::function_at(Unit& unit, uint64_t address) const {
  // Few functions are nested in classes or other functions, and those hold most of a unit's entries.
  while (unit.functions.find(address) == nullptr && unit.indexed != Unit::Indexed::all_functions) {
    const bool everywhere = unit.indexed == Unit::Indexed::outer_functions;
    index_functions(unit, unit.root, everywhere);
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
    frame.rust_library = demangled.rust_library;
  }
}

// The function at an address, and then each call that was inlined there.
std::vector<Dwarf_Die> DebugInfo::calls_at(Unit& unit, uint64_t address) {
  std::vector<Dwarf_Die> calls;
  std::optional<Dwarf_Die> scope = function_at(unit, address);
  for (int depth = 0; scope && depth < kMaxDieNesting; depth++) {
    if (dwarf_tag(&*scope) != DW_TAG_lexical_block) calls.push_back(*scope);
    const std::vector<Dwarf_Die>& list = children(*scope);
    const auto inner = std::find_if(list.begin(), list.end(), [&](Dwarf_Die die) {
      const int tag = dwarf_tag(&die);
      bool covers = false;
      if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block)
        for_each_range(unit, die,
                       [&](uint64_t start, uint64_t end) { covers |= start <= address && address < end; });
      return covers;
    });
    scope = inner == list.end() ? std::nullopt : std::optional(*inner);
  }
  return calls;
}

std::vector<Frame> DebugInfo::frames(uint64_t address, const Symbol* symbol) {
  const auto* covering = unit_ranges_.find(address);
  if (covering == nullptr) return {};
  Unit& unit = units_[covering->value];
  if (unit.indexed == Unit::Indexed::nothing) prepare(unit);

  const std::vector<Dwarf_Die> calls = calls_at(unit, address);
  std::vector<Frame> frames(std::max<size_t>(calls.size(), 1));
  Dwarf_Line* row = dwarf_getsrc_die(&unit.lines, address);
  // With no record of what was inlined, a line in another file would be taken for the function's own.
  const bool inlining_unknown = unit.lacks_split && calls.empty() && symbol != nullptr;
  if (row != nullptr && (!inlining_unknown || is_in_own_file(unit.lines, row, symbol->start))) {
    int line = 0;
    dwarf_lineno(row, &line);
    place_frame(frames[0], unit.lines, dwarf_linesrc(row, nullptr, nullptr), static_cast<Dwarf_Word>(line));
  }
  for (size_t i = 0; i < calls.size(); i++) {
    const Dwarf_Die call = calls[calls.size() - 1 - i];
    frames[i].inlined = i + 1 < calls.size();
    name_frame(frames[i], call, frames[i].inlined || symbol == nullptr ? nullptr : symbol->value);
    if (!frames[i].inlined) break;
    place_frame(frames[i + 1], unit.lines, calling_file(unit.lines, call),
                number_attribute(call, DW_AT_call_line).value_or(0));
  }
  return frames;
}

}  // namespace libstat
