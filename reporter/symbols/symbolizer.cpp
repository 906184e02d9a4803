#include "reporter/symbols/symbolizer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/auxv.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "reporter/error.h"
#include "reporter/symbols/module_symbols.h"
#include "reporter/symbols/wrappers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// How far inside a wrapper its own stripped functions may lie.
constexpr size_t kMaxStrippedWrapperFrames = 4;
constexpr size_t kMaxModulesAdvised = 3;

struct ReadsBefore {
  static auto text_of(const Frame& frame) {
    return std::tuple_cat(std::tuple(frame.function ? 0 : frame.address, frame.line, frame.inlined),
                          std::tie(frame.function, frame.file));
  }
  bool operator()(const Frame& a, const Frame& b) const { return text_of(a) < text_of(b); }
};

// One build of one module, shared by every process that loaded it.
struct KnownModule {
  std::optional<ModuleSymbols> symbols;  // empty for code outside any module
  bool runtime = false;
  std::set<Frame, ReadsBefore> frames;
  std::unordered_map<uint64_t, Stack> by_return_address;
};

// The frame at `inline_depth` among those of the raw frame `id`.
struct StackPosition {
  uint32_t id = 0;
  size_t inline_depth = 0;
};

bool same_build(const Module& a, const Module& b) {
  return a.build_id == b.build_id &&
         (!a.build_id.empty() || (a.file_bytes == b.file_bytes && a.modified_unix_ns == b.modified_unix_ns));
}

Note debug_info_note(const std::vector<const ModuleSymbols*>& modules) {
  std::vector<std::string> parts;
  for (const ModuleSymbols* module : std::span(modules).first(std::min(modules.size(), kMaxModulesAdvised)))
    parts.push_back(fmt::format("{} ({})", base_name(module->module().path), module->advice()));
  if (modules.size() > parts.size())
    parts.push_back(fmt::format("and {} more", modules.size() - parts.size()));
  return {"debug_info_missing", fmt::format("no debug information for {}", fmt::join(parts, ", ")), {}};
}

std::string list_of_modules(const std::set<std::string>& paths) {
  return paths.size() == 1 ? *paths.begin() : fmt::format("{} and {} more", *paths.begin(), paths.size() - 1);
}

}  // namespace

struct Symbolizer::State {
  SymbolOptions options;
  std::unordered_multimap<std::string, KnownModule> modules;
  KnownModule no_module;
  std::unordered_map<const Frame*, bool> wrappers;
  std::set<std::string> patterns_used;
  std::vector<const ModuleSymbols*> blamed_without_lines;  // in the order asked, so the heaviest first

  KnownModule& module_of(const Stacks& stacks, const Address& address) {
    if (!address.module) return no_module;
    const Module& module = stacks.modules[*address.module];
    for (auto [known, end] = modules.equal_range(module.path); known != end; ++known) {
      if (same_build(known->second.symbols->module(), module)) return known->second;
    }
    KnownModule& added = modules.emplace(module.path, KnownModule{})->second;
    added.symbols.emplace(module, options);
    added.runtime = is_runtime_module(module.path);
    return added;
  }

  const Stack& frames_at(KnownModule& module, uint64_t return_address) const {
    Stack& stack = module.by_return_address[return_address];
    if (!stack.empty()) return stack;
    // The call ends where the return address begins, which may be on another line or in another function.
    const uint64_t address = return_address - 1;
    std::vector<Frame> frames(1);
    frames[0].address = address;
    if (module.symbols) frames = module.symbols->frames(address, !module.runtime || options.runtime_lines);
    for (Frame& frame : frames) stack.push_back(&*module.frames.insert(std::move(frame)).first);
    return stack;
  }

  const Stack& frames_of(const Stacks& stacks, uint32_t id) {
    const Address& address = stacks.frames[id].return_address;
    return frames_at(module_of(stacks, address), address.value);
  }

  bool is_skipped_on_request(const Frame& frame) {
    bool skipped = false;
    for (const std::string& pattern : options.skip) {
      if (!frame_matches(frame, pattern)) continue;
      patterns_used.insert(pattern);
      skipped = true;
    }
    return skipped;
  }

  bool is_wrapper(const Frame* frame) {
    auto [entry, added] = wrappers.try_emplace(frame, false);
    if (added)
      entry->second =
          is_skipped_on_request(*frame) || (options.skip_known_wrappers && is_known_wrapper(*frame));
    return entry->second;
  }

  // A stripped library exports its wrapper's name, but not those of the functions that do the wrapper's work.
  bool is_inside_wrapper(const Stacks& stacks, uint32_t unnamed) {
    const std::optional<uint32_t> module = stacks.frames[unnamed].return_address.module;
    StackId id = stacks.frames[unnamed].caller;
    for (size_t i = 0; module && id && i < kMaxStrippedWrapperFrames; i++, id = stacks.frames[*id].caller) {
      if (stacks.frames[*id].return_address.module != module) break;
      const Frame* caller = frames_of(stacks, *id).front();
      if (!caller->function) continue;
      return (options.skip_known_wrappers && is_allocation_helper(*caller)) || is_skipped_on_request(*caller);
    }
    return false;
  }

  // The culprit, with a record of whether better debug information would tell more of it.
  StackPosition blame(const Stacks& stacks, uint32_t innermost) {
    const StackPosition position = find_culprit(stacks, innermost);
    const KnownModule& module = module_of(stacks, stacks.frames[position.id].return_address);
    const bool has_file = frames_of(stacks, position.id)[position.inline_depth]->file.has_value();
    if (!module.symbols || (module.runtime && !options.runtime_lines)) return position;
    const ModuleSymbols* symbols = &*module.symbols;
    if (symbols->status() == ModuleSymbols::Status::found && (!has_file || symbols->lacks_split_dwarf()) &&
        std::ranges::find(blamed_without_lines, symbols) == blamed_without_lines.end()) {
      blamed_without_lines.push_back(symbols);
    }
    return position;
  }

  // Where all are wrappers, the first outside the run-time libraries says most.
  StackPosition find_culprit(const Stacks& stacks, uint32_t innermost) {
    StackId first_own;
    StackId id = innermost;
    for (size_t depth = 0; id && depth < kMaxDepth; depth++, id = stacks.frames[*id].caller) {
      const Address& address = stacks.frames[*id].return_address;
      KnownModule& module = module_of(stacks, address);
      if (module.runtime && options.skip_known_wrappers) continue;
      const Stack& frames = frames_at(module, address.value);
      for (size_t i = 0; i < frames.size(); i++) {
        if (is_wrapper(frames[i]) || (!frames[i]->function && is_inside_wrapper(stacks, *id))) continue;
        // Every stack of the main thread ends there, so it would tell nothing.
        if (depth > 0 && !stacks.frames[*id].caller && frames[i]->function == "_start") break;
        return {*id, i};
      }
      if (!first_own && stacks.frames[*id].caller) first_own = id;
    }
    return {first_own.value_or(innermost), 0};
  }
};

Symbolizer::Symbolizer(SymbolOptions options) : state_(std::make_unique<State>()) {
  // libdw loads the client library at run time, which a static program cannot do.
  if (options.debuginfod && getauxval(AT_BASE) == 0)
    throw Error(
        "a static statreport has no --debuginfod; fetch the files with debuginfod-find, and use --debug-dir");
  state_->options = std::move(options);
}

Symbolizer::~Symbolizer() = default;

const Frame* Symbolizer::culprit(const Stacks& stacks, StackId stack) {
  if (!stack) return nullptr;
  const StackPosition position = state_->blame(stacks, *stack);
  return state_->frames_of(stacks, position.id)[position.inline_depth];
}

Stack Symbolizer::stack(const Stacks& stacks, StackId stack, size_t limit) {
  Stack result;
  if (!stack) return result;
  const StackPosition first = state_->blame(stacks, *stack);
  for (StackId id = first.id; id && result.size() < limit; id = stacks.frames[*id].caller) {
    const Stack& frames = state_->frames_of(stacks, *id);
    const size_t skipped = id == first.id ? first.inline_depth : 0;
    result.insert(result.end(), frames.begin() + static_cast<ptrdiff_t>(skipped), frames.end());
  }
  result.resize(std::min(result.size(), limit));
  return result;
}

Stack Symbolizer::wrappers(const Stacks& stacks, StackId stack) {
  Stack result;
  if (!stack) return result;
  const StackPosition culprit = state_->find_culprit(stacks, *stack);
  for (uint32_t id = *stack;; id = *stacks.frames[id].caller) {
    const Stack& frames = state_->frames_of(stacks, id);
    const size_t count = id == culprit.id ? culprit.inline_depth : frames.size();
    result.insert(result.end(), frames.begin(), frames.begin() + static_cast<ptrdiff_t>(count));
    if (id == culprit.id) return result;
  }
}

std::optional<std::string> Symbolizer::data_symbol(const Stacks& stacks, const Address& address) {
  KnownModule& module = state_->module_of(stacks, address);
  return module.symbols ? module.symbols->data_symbol(address.value) : std::nullopt;
}

std::vector<Note> Symbolizer::notes() const {
  std::map<ModuleSymbols::Status, std::set<std::string>> paths;
  for (const auto& [path, module] : state_->modules) {
    // The vDSO has a name but no file.
    if (path.starts_with('/')) paths[module.symbols->status()].insert(path);
  }
  std::vector<Note> notes;
  const auto note_modules = [&](ModuleSymbols::Status status, const char* code, const char* cause) {
    if (paths[status].empty()) return;
    notes.push_back({code,
                     fmt::format("no names for {}: {}; give the recorded build with --sysroot or --debug-dir",
                                 list_of_modules(paths[status]), cause),
                     {}});
  };
  note_modules(ModuleSymbols::Status::other_build, "module_changed", "changed since it was recorded");
  note_modules(ModuleSymbols::Status::missing, "module_missing", "not found");
  if (!state_->blamed_without_lines.empty()) notes.push_back(debug_info_note(state_->blamed_without_lines));
  for (const std::string& pattern : state_->options.skip) {
    if (state_->patterns_used.contains(pattern)) continue;
    notes.push_back(
        {"skip_unused",
         fmt::format("--skip {} skipped nothing; it must match a whole name, with * for any text", pattern),
         {}});
  }
  return notes;
}

}  // namespace libstat
