// The resident memory of a tree of processes at one moment, in which a shared page counts once.
//
// Each process has measured how much of its RSS is its alone, and that adds up. Of the rest, a family of
// forks holds at least as much as the member that has most. Likewise for files, among the families.
#pragma once

#include <map>
#include <set>
#include <span>

#include "reporter/model/run.h"

namespace libstat {

// A sum of samples of RSS.
class ResidentSum {
 public:
  struct Term {
    size_t family = 0, process = 0;
    const MemoryPoint* point = nullptr;
    uint64_t shared_bytes = 0;
    uint64_t shared_file_bytes = 0;  // a part of that
  };

  void add(const Term& term) { change(term, true); }
  void remove(const Term& term) { change(term, false); }

  [[nodiscard]] uint64_t rss_bytes() const;
  // What is counted twice comes off the parts that the eldest of a family has too.
  [[nodiscard]] MemoryPoint parts() const;

 private:
  class SharedPages {
   public:
    void add(uint64_t bytes);
    void remove(uint64_t bytes);
    [[nodiscard]] uint64_t largest_bytes() const { return sizes_.empty() ? 0 : *sizes_.rbegin(); }
    [[nodiscard]] uint64_t repeated_bytes() const { return sum_bytes_ - largest_bytes(); }

   private:
    std::multiset<uint64_t> sizes_;
    uint64_t sum_bytes_ = 0;
  };
  struct Family {
    SharedPages shared, files;
    MemoryPoint sum;
    std::map<size_t, const MemoryPoint*> members;  // eldest first
  };

  void change(const Term& term, bool is_added);

  std::map<size_t, Family> families_;
  SharedPages files_;  // the largest of each family
  MemoryPoint sum_;
  uint64_t repeated_in_families_bytes_ = 0;
};

class TreeMemory {
 public:
  explicit TreeMemory(std::span<const Process> processes);

  void enter(size_t process);
  void leave(size_t process);
  // `parts` is the latest sample that has any, or null.
  void set_sample(size_t process, const MemoryPoint* sample, const MemoryPoint* parts);

  [[nodiscard]] const MemoryPoint* parts_of(size_t process) const { return members_[process].parts.point; }
  [[nodiscard]] uint64_t rss_bytes() const { return samples_.rss_bytes(); }
  // Of the processes whose parts are known.
  [[nodiscard]] uint64_t parted_rss_bytes() const { return parts_.rss_bytes(); }
  [[nodiscard]] MemoryPoint parts() const { return parts_.parts(); }
  // The RSS of forks that counts in full, since what they share was not measured.
  [[nodiscard]] uint64_t unmeasured_bytes() const { return unmeasured_bytes_; }

 private:
  struct Member {
    std::optional<size_t> forker;
    size_t family = 0;
    bool is_present = false;
    std::set<size_t> forks;  // those present, in start order
    std::multiset<double> fork_end_seconds;
    ResidentSum::Term sample, parts;
  };

  [[nodiscard]] const MemoryPoint* sample_of(size_t process) const { return members_[process].sample.point; }
  [[nodiscard]] bool misses_a_relative(size_t process, double measured_seconds) const;
  [[nodiscard]] ResidentSum::Term term_of(size_t process, const MemoryPoint* point) const;
  [[nodiscard]] uint64_t unmeasured_bytes_of(size_t process) const;
  void recount(size_t process) { set_sample(process, sample_of(process), parts_of(process)); }

  std::span<const Process> processes_;
  std::vector<Member> members_;
  ResidentSum samples_, parts_;
  uint64_t unmeasured_bytes_ = 0;
};

}  // namespace libstat
