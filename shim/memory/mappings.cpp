#include "shim/memory/mappings.h"

#include <algorithm>
#include <bit>

#include "shim/format/mappings.h"
#include "shim/platform/hash_trie.h"
#include "shim/platform/per_image.h"
#include "shim/trace/records.h"

namespace libstat::mappings {
namespace {

struct Node : format::MappingNode {
  // Never cleared. It lets a search for the program's mappings pass over a large heap.
  bool has_held_programs;
};

enum class Search : uint8_t { any, programs, to_add_programs };

// The mappings themselves outlive a fork.
struct Table {
  Node root;
  uint64_t accessible_bytes[2];  // by Owner::is_allocator
  uint64_t most_program_bytes;
};
LIBSTAT_BUFFER Table table;

struct Sites {
  HashTrie<Site> by_frame;
  Site* newest = nullptr;
};
LIBSTAT_PER_IMAGE constinit Sites sites;

// The allocator has no site, so its entries have room for an arena's first word and the logarithm of its
// size.
constexpr unsigned kArenaSizeShift = 32;

uint64_t entry_of(const Owner& owner) {
  const uint64_t arena_bits =
      owner.arena_bytes == 0
          ? 0
          : static_cast<uint64_t>(std::countr_zero(owner.arena_bytes)) << kArenaSizeShift | owner.first_word;
  return format::kMapped | (owner.is_allocator ? format::kByAllocator | arena_bits : address_of(owner.site)) |
         (owner.is_reserved ? uint64_t{format::kReserved} : 0) |
         (owner.is_shared ? uint64_t{format::kShared} : 0);
}

Owner owner_of(uint64_t entry) {
  Owner owner{(entry & format::kByAllocator) != 0, (entry & format::kReserved) != 0,
              (entry & format::kShared) != 0};
  const uint64_t own_bits = entry % Node::kEndAddress;
  if (!owner.is_allocator) {
    owner.site = reinterpret_cast<Site*>(own_bits);
  } else if (own_bits != 0) {
    owner.arena_bytes = size_t{1} << (own_bits >> kArenaSizeShift);
    owner.first_word = static_cast<uint32_t>(own_bits);
  }
  return owner;
}

// The entry that holds the owner of an address.
struct Place {
  uint64_t* slot;
  uint64_t entry;
  unsigned shift;  // it stands for 1 << shift bytes
};

// A search for the program's finds nothing in a node that has never had one.
Place find(uintptr_t address, Search search = Search::any) {
  Node* node = &table.root;
  for (unsigned shift = Node::kRootShift;; shift -= Node::kIndexBits) {
    uint64_t& slot = node->entries[(address >> shift) % Node::kEntryCount];
    const uint64_t entry = load(slot);
    if (!format::is_mapping_node(entry)) return {&slot, entry, shift};
    node = reinterpret_cast<Node*>(entry);
    if (search == Search::to_add_programs) store(node->has_held_programs, true);
    if (search == Search::programs && !load(node->has_held_programs)) return {&slot, 0, shift};
  }
}

bool is_programs(uint64_t entry) {
  return entry != 0 && (entry & format::kByAllocator) == 0;
}

// How many entries of its node, from the one at `address` on and at most `limit`, are the same.
size_t count_alike(const Place& place, uintptr_t address, size_t limit) {
  limit = std::min(limit, Node::kEntryCount - (address >> place.shift) % Node::kEntryCount);
  size_t count = 1;
  while (count < limit && load(place.slot[count]) == place.entry) count++;
  return count;
}

uintptr_t end_of_alike(const Place& place, uintptr_t address) {
  return ((address >> place.shift) + count_alike(place, address, Node::kEntryCount)) << place.shift;
}

void count_bytes(uint64_t entry, uint64_t change_bytes) {
  const Owner owner = owner_of(entry);
  if (entry == 0 || owner.is_reserved) return;
  fetch_add(table.accessible_bytes[owner.is_allocator ? 1 : 0], change_bytes);
  if (owner.site != nullptr) fetch_add(owner.site->mapped_bytes, change_bytes);
}

// Another thread may split it first, which serves as well.
bool split(const Place& place) {
  auto* node = arena::make<Node>();
  if (node == nullptr) return false;
  std::ranges::fill(node->entries, place.entry);
  node->has_held_programs = is_programs(place.entry);
  replace(*place.slot, place.entry, address_of(node));
  return true;
}

// Each entry of the range keeps `kept_bits`, and gains `new_bits`.
void change(uintptr_t address, size_t bytes, uint64_t kept_bits, uint64_t new_bits) {
  const uintptr_t end = address + round_up(bytes, page_bytes());
  if (address % page_bytes() != 0 || end > Node::kEndAddress) return;
  while (address < end) {
    const Place place = find(address, is_programs(new_bits) ? Search::to_add_programs : Search::any);
    const uint64_t entry = (place.entry & kept_bits) | new_bits;
    const size_t whole_entries =
        address % (uint64_t{1} << place.shift) == 0 ? (end - address) >> place.shift : 0;
    if (entry == place.entry) {
      address = ((address >> place.shift) + count_alike(place, address, whole_entries)) << place.shift;
    } else if (whole_entries > 0) {
      const size_t count = count_alike(place, address, whole_entries);
      for (size_t i = 0; i < count; i++) store(place.slot[i], entry);
      count_bytes(place.entry, -(count << place.shift));
      count_bytes(entry, count << place.shift);
      address += count << place.shift;
    } else if (!split(place)) {
      return trace::count_lost_record();
    }
  }
}

Site* add_site(uint32_t frame_id) {
  auto* record = trace::add<format::MappingSiteRecord>();
  if (record == nullptr) return nullptr;
  record->frame_id = frame_id;
  Site* site = sites.by_frame.insert(frame_id, {record, nullptr, 0, 0, 0});
  if (site == nullptr || site->record != record) return site;
  trace::commit(*record);
  do site->older = load(sites.newest);
  while (!replace(sites.newest, site->older, site));
  return site;
}

}  // namespace

Site* count_call(uint32_t frame_id, size_t bytes) {
  Site* site = sites.by_frame.find(frame_id);
  if (site == nullptr && (site = add_site(frame_id)) == nullptr) return nullptr;
  fetch_add(site->record->call_count, 1);
  fetch_add(site->record->total_bytes, bytes);
  return site;
}

Site* newest_site() {
  return load(sites.newest);
}

void assign(uintptr_t start, size_t bytes, const Owner& owner) {
  change(start, bytes, 0, entry_of(owner));
  raise_to(table.most_program_bytes, accessible_bytes(false));
}

void assign_arena(uintptr_t start, size_t bytes) {
  assign(start, bytes,
         {.is_allocator = true, .arena_bytes = bytes, .first_word = static_cast<uint32_t>(word_at(start))});
}

void remove(uintptr_t start, size_t bytes) {
  change(start, bytes, 0, 0);
}

void make_accessible(uintptr_t start, size_t bytes) {
  change(start, bytes, ~uint64_t{format::kReserved}, 0);
}

Run run_at(uintptr_t address, uintptr_t limit, bool only_programs) {
  const Search search = only_programs ? Search::programs : Search::any;
  constexpr uint64_t kMostNodes = 16;
  uint64_t nodes = 0;
  const uint64_t entry = address < Node::kEndAddress ? find(address, search).entry : 0;
  for (; nodes < kMostNodes && address < std::min(limit, Node::kEndAddress); nodes++) {
    const Place place = find(address, search);
    if (nodes > 0 && place.entry != entry) break;
    address = end_of_alike(place, address);
  }
  return {address, entry != 0, owner_of(entry), nodes};
}

bool is_allocators(uintptr_t address) {
  return address < Node::kEndAddress && owner_of(find(address).entry).is_allocator;
}

uint64_t accessible_bytes(bool of_allocator) {
  // A thread that left a change by longjmp may have counted only half of it.
  return std::max<int64_t>(0, static_cast<int64_t>(load(table.accessible_bytes[of_allocator ? 1 : 0])));
}

bool would_reach_new_high(size_t bytes) {
  return accessible_bytes(false) + bytes > load(table.most_program_bytes);
}

uintptr_t table_address() {
  return address_of(&table.root);
}

}  // namespace libstat::mappings
