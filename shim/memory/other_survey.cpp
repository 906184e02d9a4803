#include "shim/memory/other_survey.h"

#include <utility>

#include "shim/platform/elf.h"
#include "shim/platform/pages.h"

namespace libstat {
namespace {

size_t startup_object_count;

}  // namespace

void note_startup_objects() {
  for (const link_map* map = LoadedObject::executable().map(); map != nullptr; map = map->l_next)
    startup_object_count++;
}

void OtherSurvey::begin(Part part, const PageProbe& probe, uint64_t most_bytes, uint64_t probe_count) {
  *this = {};
  part_ = part;
  most_bytes_ = most_bytes;
  probe_count_ = probe_count;
  range_.plan(probe, most_bytes, most_bytes, probe_count);
  own_page_ = load(own_mappings);
  thread_ = load(all_threads);
  object_address_ = LoadedObject::executable().map()->l_ld;
}

bool OtherSurvey::take_own_mapping() {
  if (index_ >= std::min<size_t>(load(own_page_->count), format::OwnMappings::kCapacity)) {
    own_page_ = reinterpret_cast<const format::OwnMappings*>(own_page_->older_address);
    index_ = 0;
    return own_page_ != nullptr;
  }
  const format::OwnMappings::Range& range = own_page_->ranges[index_++];
  const uint64_t bytes = load(range.bytes);
  range_.begin(range.start, range.start + bytes);
  return true;
}

bool OtherSurvey::take_stack() {
  if (thread_ == nullptr) return false;
  const LifeState& life = std::exchange(thread_, thread_->next)->life;
  const uintptr_t end = load(life.mapped_stack_end);
  if (end != 0) range_.begin(end - life.stack_bytes, end);
  return true;
}

bool OtherSurvey::take_object(const PageProbe& probe) {
  // Another thread may unload an object at any time, so each is looked up afresh.
  const LoadedObject::Extent extent = LoadedObject::extent_at(object_address_);
  if (extent.map == nullptr) return false;
  uintptr_t start = extent.start;
  if (index_++ < startup_object_count) {
    const auto segments = LoadedObject(extent.map).segments();
    const auto data = std::ranges::find_if(segments, [](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0;
    });
    start = data == segments.end() ? extent.end : extent.map->l_addr + data->p_vaddr;
  }
  // Most objects are too small to sample, so each has a plan of its own.
  range_.plan(probe, extent.end - start, most_bytes_, probe_count_);
  range_.begin(start, extent.end);
  const link_map* next = load(extent.map->l_next);
  object_address_ = next == nullptr ? nullptr : next->l_ld;
  return true;
}

bool OtherSurvey::step(PageProbe& probe) {
  if (range_.is_done())
    return part_ == Part::profiler ? take_own_mapping()
           : part_ == Part::stacks ? take_stack()
                                   : take_object(probe);
  resident_bytes_ += std::max<int64_t>(0, range_.step(probe));
  return true;
}

}  // namespace libstat
