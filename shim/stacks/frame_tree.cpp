#include "shim/stacks/frame_tree.h"

#include <algorithm>
#include <bit>

#include "shim/platform/hash.h"
#include "shim/platform/per_image.h"
#include "shim/stacks/radix_array.h"
#include "shim/trace/records.h"

namespace libstat {
namespace {

// The frames that one frame has called form a binary tree, in which the bits of a hash lead the way.
struct FrameNode {
  uint64_t location;
  uint32_t first_callee;
  uint32_t siblings[2];
  uint32_t newest_site;
};
constinit IdTable<FrameNode> frame_nodes;
// A fork starts a tree of its own.
LIBSTAT_PER_IMAGE constinit uint32_t first_outermost_frame = 0;

// The link that holds the frame with this location, or else the empty one where it would go.
uint32_t* find_link(uint32_t* link, format::Location location, FrameNode*& found) {
  const auto key = std::bit_cast<uint64_t>(location);
  for (uint64_t hash = hash_with(0, key);; hash >>= 1) {
    const uint32_t id = load(*link);
    found = id == 0 ? nullptr : &frame_nodes[id];
    if (found == nullptr || found->location == key) return link;
    link = &found->siblings[hash % 2];
  }
}

uint32_t lose_frames() {
  trace::count_lost_record();
  return 0;
}

// Returns the id of the first, or 0.
uint32_t add_frames(uint32_t caller_id, std::span<const format::Location> locations) {
  // Once the ids have run out, a record would only waste room.
  if (frame_nodes.size() + locations.size() > IdTable<FrameNode>::kMaxId) return lose_frames();
  auto* record = trace::add<format::FramesRecord>(locations.size_bytes());
  if (record == nullptr) return 0;
  const auto count = static_cast<uint32_t>(locations.size());
  const uint32_t first_id = frame_nodes.add(count);
  if (first_id == 0) return lose_frames();
  record->first_id = first_id;
  record->caller_id = caller_id;
  record->count = count;
  std::ranges::copy(locations, trace::trailing<format::Location>(*record));
  trace::commit(*record);
  for (uint32_t i = 0; i < count; i++)
    frame_nodes[first_id + i] = {
        std::bit_cast<uint64_t>(locations[i]), i + 1 < count ? first_id + i + 1 : 0, {}, 0};
  return first_id;
}

}  // namespace

uint32_t intern_frames(std::span<const format::Location> locations) {
  uint32_t caller_id = 0;
  uint32_t* link = &first_outermost_frame;
  for (; !locations.empty(); locations = locations.subspan(1)) {
    FrameNode* node = nullptr;
    link = find_link(link, locations[0], node);
    if (node == nullptr) break;
    caller_id = load(*link);
    link = &node->first_callee;
  }
  if (locations.empty()) return caller_id;
  const uint32_t first_id = add_frames(caller_id, locations);
  if (first_id == 0) return 0;
  // If another thread was first, this branch stays out of the tree. Its ids are as good, and reports merge
  // equal stacks.
  replace(*link, 0, first_id);
  return first_id + static_cast<uint32_t>(locations.size()) - 1;
}

uint32_t& newest_site_of(uint32_t frame_id) {
  return frame_nodes[frame_id].newest_site;
}

}  // namespace libstat
