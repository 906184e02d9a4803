// A profile as a tree of functions. Node 0 is the root, and a parent's number is below its children's.
#pragma once

#include "reporter/export/profile.h"

namespace libstat {

struct FlameTree {
  std::vector<const Frame*> functions{nullptr};  // a frame of each; the root has none
  std::vector<uint32_t> parents{0};              // by node
  std::vector<uint32_t> function_of{0};          // by node
  std::vector<uint32_t> leaves;                  // by sample
};

FlameTree flame_tree(const Profile& profile);

}  // namespace libstat
