#include "reporter/symbols/symbolizer.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <tuple>
#include <unordered_map>

#include "reporter/symbols/module_symbols.h"
#include "reporter/symbols/wrappers.h"

namespace libstat {
namespace {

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

  bool is_wrapper(const Frame* frame) {
    auto [entry, added] = wrappers.try_emplace(frame, false);
    if (!added) return entry->second;
    entry->second = options.skip_known_wrappers && is_known_wrapper(*frame);
    for (const std::string& pattern : options.skip) {
      if (!frame_matches(*frame, pattern)) continue;
      patterns_used.insert(pattern);
      entry->second = true;
    }
    return entry->second;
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
        if (is_wrapper(frames[i])) continue;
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
  state_->options = std::move(options);
}

Symbolizer::~Symbolizer() = default;

const Frame* Symbolizer::culprit(const Stacks& stacks, StackId stack) {
  if (!stack) return nullptr;
  const StackPosition position = state_->find_culprit(stacks, *stack);
  return state_->frames_of(stacks, position.id)[position.inline_depth];
}

Stack Symbolizer::stack(const Stacks& stacks, StackId stack, size_t limit) {
  Stack result;
  if (!stack) return result;
  const StackPosition first = state_->find_culprit(stacks, *stack);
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
