#include "shim/platform/unwind_index.h"

#include <algorithm>

#include "shim/platform/atomic.h"
#include "shim/platform/find_object.h"
#include "shim/platform/pages.h"

namespace libstat {
namespace {

// An .eh_frame_hdr with no search table (Linux Standard Base, "Exception Frames").
struct [[gnu::packed]] UnwindIndex {
  static constexpr uint8_t kAbsolute = 0, kOmitted = 0xff;
  uint8_t version, pointer_encoding, count_encoding, table_encoding;
  const uint32_t* tables;
};

struct IndexedObject {
  const link_map* map;  // stored last
  UnwindIndex index;
};
constexpr size_t kMostIndexedObjects = 256;

bool is_common_entry(const uint32_t* entry) {
  // An id of 0, then version 1 and an augmentation that starts with 'z'.
  constexpr uint32_t kVersionAndLetter = 1 | 'z' << 8;
  return entry[1] == 0 && (entry[2] & 0xffff) == kVersionAndLetter;
}

// .eh_frame is a chain of entries that ends in a length of 0. Each is a common one, or points back to one.
bool is_unwind_section(const uint32_t* start, const uint32_t* end) {
  constexpr size_t kWord = sizeof *start, kLeastWords = 3;
  const uint32_t* entry = start;
  for (; entry < end && entry[0] != 0; entry += 1 + entry[0] / kWord) {
    if (entry[0] % kWord != 0 || entry[0] / kWord < kLeastWords || entry[0] / kWord >= size_t(end - entry))
      return false;
    const size_t words_back = entry[1] / kWord;
    if (words_back > size_t(entry + 1 - start)) return false;
    if (!is_common_entry(entry[1] == 0 ? entry : entry + 1 - words_back)) return false;
  }
  return entry != start && entry < end;
}

const uint32_t* find_unwind_section(const link_map& map) {
  // Linkers put it near the end of what is read-only.
  const auto segments = program_headers_of(map);
  for (size_t index = segments.size(); index-- > 0;) {
    const Elf64_Phdr& segment = segments[index];
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const uintptr_t start = map.l_addr + segment.p_vaddr;
    const auto* at = reinterpret_cast<const uint32_t*>(round_up(start, sizeof(uint32_t)));
    const auto* end = reinterpret_cast<const uint32_t*>((start + segment.p_filesz) & -sizeof(uint32_t));
    for (; at + 2 < end; at++) {
      if (is_common_entry(at) && is_unwind_section(at, end)) return at;
    }
  }
  return nullptr;
}

}  // namespace

const void* make_unwind_index(const link_map& map) {
  LIBSTAT_BUFFER static constinit IndexedObject objects[kMostIndexedObjects]{};
  static constinit size_t count = 0;
  const std::span known(objects, std::min(load(count), kMostIndexedObjects));
  IndexedObject* found = std::to_address(
      std::ranges::find_if(known, [&](const IndexedObject& object) { return load(object.map) == &map; }));
  if (found == objects + known.size()) {
    const size_t place = fetch_add(count, 1);
    if (place >= kMostIndexedObjects) return nullptr;
    found = &objects[place];
    found->index = {1, UnwindIndex::kAbsolute, UnwindIndex::kOmitted, UnwindIndex::kOmitted,
                    find_unwind_section(map)};
    store(found->map, &map);
  }
  return found->index.tables != nullptr ? &found->index : nullptr;
}

}  // namespace libstat
