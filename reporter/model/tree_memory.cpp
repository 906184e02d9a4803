#include "reporter/model/tree_memory.h"

#include <unordered_map>
#include <utility>

#include "reporter/model/derived.h"

namespace libstat {
namespace {

using PartOfRss = std::optional<uint64_t> MemoryPoint::*;

// `sign` is 1, or -1 as an unsigned number.
void count_parts(MemoryPoint& sum, const MemoryPoint& point, uint64_t sign) {
  const auto count = [&](PartOfRss bytes) {
    if (point.*bytes) sum.*bytes = (sum.*bytes).value_or(0) + sign * *(point.*bytes);
  };
  sum.rss_bytes += sign * point.rss_bytes;
  for (const MemoryPart& part : kMemoryParts) count(part.bytes);
  count(&MemoryPoint::untouched_bytes);
}

// Returns what the part did not have.
Number take_from_part(MemoryPoint& point, PartOfRss part, Number bytes) {
  const uint64_t taken = std::min((point.*part).value_or(0), nearest_count(bytes));
  if (point.*part) *(point.*part) -= taken;
  return bytes - taken;
}

}  // namespace

void ResidentSum::SharedPages::add(uint64_t bytes) {
  sizes_.insert(bytes);
  sum_bytes_ += bytes;
}

void ResidentSum::SharedPages::remove(uint64_t bytes) {
  sizes_.erase(sizes_.find(bytes));
  sum_bytes_ -= bytes;
}

void ResidentSum::change(const Term& term, bool is_added) {
  if (term.point == nullptr) return;
  Family& family = families_[term.family];
  if (!family.members.empty()) files_.remove(family.files.largest_bytes());
  repeated_in_families_bytes_ -= family.shared.repeated_bytes();
  if (is_added) {
    family.shared.add(term.shared_bytes);
    family.files.add(term.shared_file_bytes);
    family.members[term.process] = term.point;
  } else {
    family.shared.remove(term.shared_bytes);
    family.files.remove(term.shared_file_bytes);
    family.members.erase(term.process);
  }
  repeated_in_families_bytes_ += family.shared.repeated_bytes();
  for (MemoryPoint* sum : {&family.sum, &sum_}) count_parts(*sum, *term.point, is_added ? 1 : UINT64_MAX);
  if (family.members.empty()) {
    families_.erase(term.family);
  } else {
    files_.add(family.files.largest_bytes());
  }
}

uint64_t ResidentSum::rss_bytes() const {
  return sum_.rss_bytes - repeated_in_families_bytes_ - files_.repeated_bytes();
}

MemoryPoint ResidentSum::parts() const {
  MemoryPoint parts = sum_;
  parts.rss_bytes = rss_bytes();
  Number largest_file_bytes = 0;
  for (const auto& [id, family] : families_) {
    const MemoryPoint& eldest = *family.members.begin()->second;
    largest_file_bytes = std::max<Number>(largest_file_bytes, eldest.file_bytes.value_or(0));
    if (family.shared.repeated_bytes() == 0) continue;
    const Number fork_count = family.members.size() - 1;
    const auto in_common = [&, &sum = family.sum](PartOfRss part) {
      const Number own = (eldest.*part).value_or(0);
      return std::min((sum.*part).value_or(0) - own, fork_count * own);
    };
    Number common_bytes = 0;
    for (const MemoryPart& part : kMemoryParts) common_bytes += in_common(part.bytes);
    const Number share = at_most(quotient(family.shared.repeated_bytes(), common_bytes), 1).value_or(0);
    for (const MemoryPart& part : kMemoryParts)
      take_from_part(parts, part.bytes, share * in_common(part.bytes));
    take_from_part(parts, &MemoryPoint::untouched_bytes, share * in_common(&MemoryPoint::untouched_bytes));
  }
  // To the kernel, a shared mapping of the program's is a file.
  const Number of_files =
      *at_most(files_.repeated_bytes(), excess(parts.file_bytes.value_or(0), largest_file_bytes));
  take_from_part(parts, &MemoryPoint::file_bytes, of_files);
  take_from_part(parts, &MemoryPoint::mapped_bytes, files_.repeated_bytes() - of_files);
  return parts;
}

TreeMemory::TreeMemory(std::span<const Process> processes)
    : processes_(processes), members_(processes.size()) {
  std::unordered_map<uint32_t, size_t> index_of_id;
  for (size_t i = 0; i < processes.size(); i++) {
    const auto parent = index_of_id.find(processes[i].parent_id.value_or(0));
    if (processes[i].forked && parent != index_of_id.end()) members_[i].forker = parent->second;
    members_[i].family = members_[i].forker ? members_[*members_[i].forker].family : i;
    index_of_id[processes[i].id] = i;
  }
}

void TreeMemory::enter(size_t process) {
  members_[process].is_present = true;
  const auto forker = members_[process].forker;
  if (!forker) return;
  members_[*forker].forks.insert(process);
  members_[*forker].fork_end_seconds.insert(processes_[process].present_until_seconds());
  recount(*forker);
}

void TreeMemory::leave(size_t process) {
  Member& member = members_[process];
  if (!std::exchange(member.is_present, false)) return;
  set_sample(process, nullptr, nullptr);
  for (const size_t fork : member.forks) recount(fork);
  if (!member.forker) return;
  Member& forker = members_[*member.forker];
  forker.forks.erase(process);
  forker.fork_end_seconds.erase(forker.fork_end_seconds.find(processes_[process].present_until_seconds()));
  recount(*member.forker);
}

void TreeMemory::set_sample(size_t process, const MemoryPoint* sample, const MemoryPoint* parts) {
  Member& member = members_[process];
  unmeasured_bytes_ -= unmeasured_bytes_of(process);
  samples_.remove(member.sample);
  parts_.remove(member.parts);
  samples_.add(member.sample = term_of(process, sample));
  parts_.add(member.parts = term_of(process, parts));
  unmeasured_bytes_ += unmeasured_bytes_of(process);
}

// Whether a relative may share more than it measured: one that is there now, but was not then.
bool TreeMemory::misses_a_relative(size_t process, double measured_seconds) const {
  const Member& member = members_[process];
  // Forks get a shared mapping's pages only as they touch them, which the head of a family does not notice.
  if (!member.forker) return !member.forks.empty();
  if (members_[*member.forker].is_present &&
      processes_[*member.forker].present_until_seconds() < measured_seconds)
    return true;
  return !member.forks.empty() && (processes_[*member.forks.rbegin()].start_seconds >= measured_seconds ||
                                   *member.fork_end_seconds.begin() < measured_seconds);
}

ResidentSum::Term TreeMemory::term_of(size_t process, const MemoryPoint* point) const {
  ResidentSum::Term term{members_[process].family, process, point};
  if (point == nullptr || (!point->sharing && members_[process].forker)) return term;
  const Sharing sharing = point->sharing.value_or(Sharing{});
  term.shared_file_bytes = std::min(sharing.file_bytes, point->rss_bytes);
  // That relative's own measurement then says how much of this it shares.
  term.shared_bytes = misses_a_relative(process, sharing.seconds)
                          ? point->rss_bytes
                          : std::min(sharing.anonymous_bytes + sharing.file_bytes, point->rss_bytes);
  return term;
}

uint64_t TreeMemory::unmeasured_bytes_of(size_t process) const {
  const MemoryPoint* sample = sample_of(process);
  const auto forker = members_[process].forker;
  if (sample == nullptr || sample->sharing || !forker) return 0;
  // It cannot share more than its parent ever had.
  return nearest_count(*at_most(sample->rss_bytes, processes_[*forker].figures[Figure::max_rss_bytes]));
}

}  // namespace libstat
