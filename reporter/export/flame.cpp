#include "reporter/export/flame.h"

#include <algorithm>

#include "reporter/export/numbering.h"
#include "reporter/symbols/wrappers.h"

namespace libstat {

FlameTree flame_tree(const Profile& profile) {
  FlameTree tree;
  struct Known {
    uint32_t function = 0;
    bool start_up = false;
  };
  std::unordered_map<const Frame*, Known> frames;
  Numbering<std::string> functions;
  const auto known = [&](const Frame* frame) {
    Known& entry = frames[frame];
    if (entry.function == 0) {
      const std::string identity =
          frame_name(*frame) + '\0' + frame->file.value_or("") + '\0' + frame->module.value_or("");
      entry.function = 1 + functions(identity, [&](uint32_t) { tree.functions.push_back(frame); });
      entry.start_up = frame->function == "_start" || is_known_wrapper(*frame) ||
                       (frame->module && is_runtime_module(*frame->module));
    }
    return entry;
  };

  Numbering<uint64_t> nodes;
  for (const ProfileSample& sample : profile.samples) {
    // The frames that start every program and thread would only push the rest down.
    const auto is_own = [&](const Frame* frame) { return !known(frame).start_up; };
    auto frame = sample.stack.rbegin();
    // In a stripped program _start has no name, and is known by calling libc.
    const bool unnamed_start =
        sample.stack.size() > 1 && !frame[0]->function && frame[1]->function == "__libc_start_main";
    frame = std::find_if(frame + (unnamed_start ? 1 : 0), sample.stack.rend(), is_own);
    if (frame == sample.stack.rend()) frame = sample.stack.rbegin();

    uint32_t node = 0;
    for (; frame != sample.stack.rend(); ++frame) {
      const uint32_t function = known(*frame).function;
      node = 1 + nodes(uint64_t{node} << 32 | function, [&](uint32_t) {
               tree.parents.push_back(node);
               tree.function_of.push_back(function);
             });
    }
    tree.leaves.push_back(node);
  }
  return tree;
}

}  // namespace libstat
