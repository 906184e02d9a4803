#include "reporter/model/lifetime.h"
#include "reporter/read/pid_namespaces.h"

#include <sys/wait.h>

namespace libstat {
namespace {

constexpr Observed KernelCounts::*kKernelCounts[] = {
    &KernelCounts::cpu_ns, &KernelCounts::system_ns, &KernelCounts::page_faults,
    &KernelCounts::context_switches, &KernelCounts::cpu_migrations};

// More CPU time than this before the shim starts was an earlier program's, such as a shell that called exec.
constexpr uint64_t kLongestLoadNs = 100'000'000;

// For a signal to kill, or for a wait to collect a process that has already ended.
constexpr uint64_t kLongestCallNs = 10'000'000;

// What wait4 counts in a pid's figures besides the pid itself.
struct Descendants {
  KernelCounts counts;
  Observed max_rss_bytes;
  bool exact = true;
};

uint64_t last_sign_of_life_ns(const Image& image) {
  const format::ProcessRecord& process = image.process;
  uint64_t ns = std::max(
      {process.at_load.time_ns, process.at_main.time_ns, process.at_exit.time_ns, process.heap.peak_ns});
  if (!image.samples.empty()) ns = std::max(ns, image.samples.back().usage.time_ns);
  for (const auto& thread : image.threads)
    ns = std::max({ns, thread.start_ns, thread.end_ns, thread.waiting_since_ns});
  for (const auto& child : image.children) ns = std::max({ns, child.record.start_ns, child.record.end_ns});
  return ns;
}

End end_of_wait(int status) {
  if (WIFSIGNALED(status)) return {EndKind::signalled, std::nullopt, WTERMSIG(status)};
  return {EndKind::exited, WEXITSTATUS(status), std::nullopt};
}

// When the signal that a process died of was last sent to it, unless it lived on after that.
std::optional<uint64_t> fatal_signal_ns(const Descent& entry, const Lifetime& lifetime) {
  // A program that was not recorded may have caught it.
  if (entry.image == nullptr && lifetime.end.signal != SIGKILL) return std::nullopt;
  const auto fatal =
      std::find_if(entry.signals.rbegin(), entry.signals.rend(),
                   [&](const format::ChildRecord* sent) { return sent->wait_status == lifetime.end.signal; });
  if (fatal == entry.signals.rend() || (*fatal)->start_ns + kLongestCallNs < lifetime.end_ns)
    return std::nullopt;
  return (*fatal)->start_ns;
}

bool has_counts(const format::ChildRecord* wait) {
  return wait != nullptr && KernelCounts::of(*wait).cpu_ns;
}

class LifetimeFinder {
 public:
  LifetimeFinder(const Trace& trace, const std::vector<Descent>& lineage)
      : trace_(trace), lineage_(lineage), lifetimes_(lineage.size()), descendants_(lineage.size()) {}

  std::vector<Lifetime> find() {
    for (size_t i = 0; i < lineage_.size(); i++) {
      read_own_records(i);
      find_start(i);
    }
    // Children first, because their share comes out of their parent's wait record.
    for (size_t i = lineage_.size(); i-- > 0;) {
      if (lineage_[i].first == i) end_process(i);
    }
    const uint64_t now_ns = monotonic_now_ns();
    for (Lifetime& lifetime : lifetimes_) {
      if (lifetime.live) lifetime.end_ns = std::max(lifetime.end_ns, now_ns);
    }
    return std::move(lifetimes_);
  }

 private:
  void read_own_records(size_t index) {
    const Image* image = lineage_[index].image;
    if (image == nullptr) return;
    Lifetime& lifetime = lifetimes_[index];
    const format::ProcessRecord& process = image->process;
    lifetime.end_ns = last_sign_of_life_ns(*image);
    lifetime.max_rss_bytes = if_known(process.max_rss_bytes);
    for (const format::Usage* usage : {&process.at_load, &process.at_main, &process.at_exit}) {
      if (usage->time_ns != 0) lifetime.at_end.raise(KernelCounts::of(*usage));
    }
    for (const format::SampleRecord& sample : image->samples) {
      lifetime.at_end.raise(KernelCounts::of(sample.usage));
      raise_to(lifetime.max_rss_bytes, if_known(sample.residency.rss_bytes));
    }
    // No process runs in no memory: this is a record that was never sampled.
    if (lifetime.max_rss_bytes == 0) lifetime.max_rss_bytes.reset();

    Descendants& waited = descendants_[lineage_[index].first];
    for (const RecordedChild& child : image->children) {
      if (child.record.end_ns == 0 || !has_counts(&child.record)) continue;
      waited.counts.add(KernelCounts::of(child.record));
      raise_to(waited.max_rss_bytes, if_known(child.record.max_rss_bytes));
    }
    for (const format::WaitTotalsRecord& waits : image->wait_totals) {
      const format::KernelTotals& all = waits.all;
      waited.counts.add({all.cpu_ns, all.system_ns, all.page_faults, all.context_switches, std::nullopt});
      waited.exact &= waits.uncounted_count == 0;
      raise_to(waited.max_rss_bytes, waits.max_rss_bytes);
    }
  }

  // For an image whose pid ran something unrecorded before it.
  static void start_at_load(const format::Usage& load, Lifetime& lifetime) {
    lifetime.start_ns = load.time_ns;
    lifetime.at_start = KernelCounts::of(load);
    lifetime.first_thread_at_start = {load.cpu_ns, 0, load.page_faults, load.context_switches,
                                      load.cpu_migrations};
  }

  // For the image that `statreport run` started, from a copy of itself.
  static void start_after(const KernelCounts& launcher, Lifetime& lifetime) {
    const auto count = [](const Observed& value) {
      return static_cast<uint64_t>(std::min(value.value_or(0), 0x1p62L));
    };
    lifetime.at_start = launcher;
    lifetime.first_thread_at_start = {count(launcher.cpu_ns), 0, count(launcher.page_faults),
                                      count(launcher.context_switches), 0};
  }

  void find_start(size_t index) {
    const Descent& entry = lineage_[index];
    Lifetime& lifetime = lifetimes_[index];
    const Image* earlier = entry.predecessor ? lineage_[*entry.predecessor].image : nullptr;
    if (earlier != nullptr) {
      lifetime.start_ns = lifetimes_[*entry.predecessor].end_ns;
      lifetime.at_start = lifetimes_[*entry.predecessor].at_end;
      for (const format::ThreadRecord& thread : earlier->threads) {
        if (thread.tid == earlier->process.pid) lifetime.first_thread_at_start = thread.usage;
      }
    } else if (entry.origin != nullptr) {
      lifetime.start_ns = entry.origin->record.start_ns;
      if (entry.origin == trace_.launched.data())
        start_after(KernelCounts::of(trace_.header.launcher), lifetime);
    } else if (const format::Usage& load = entry.image->process.at_load; entry.is_fork()) {
      lifetime.start_ns = load.time_ns;
    } else if (entry.predecessor || load.cpu_ns > kLongestLoadNs) {
      start_at_load(load, lifetime);
    } else {
      lifetime.start_ns = load.time_ns - std::min(load.cpu_ns, load.time_ns);
    }
    if (entry.image != nullptr)
      lifetime.start_ns = std::min(lifetime.start_ns, entry.image->process.at_load.time_ns);
    if (const auto elder = entry.predecessor ? entry.predecessor : entry.parent) {
      lifetime.start_ns = std::max(lifetime.start_ns, lifetimes_[*elder].start_ns);
    }
    lifetime.end_ns = std::max(lifetime.end_ns, lifetime.start_ns);
  }

  // Ends each image of one pid.
  void end_process(size_t first) {
    const Descent& head = lineage_[first];
    // ru_maxrss covers waited descendants, and whatever memory the pid had before an exec.
    Observed others_rss_bytes = descendants_[first].max_rss_bytes;
    if (head.parent && !head.is_fork()) raise_to(others_rss_bytes, lifetimes_[*head.parent].max_rss_bytes);
    size_t last = first;
    for (; lineage_[last].successor; last = *lineage_[last].successor) {
      Lifetime& lifetime = lifetimes_[last];
      const Lifetime& next = lifetimes_[*lineage_[last].successor];
      lifetime.end.kind = EndKind::replaced;
      lifetime.end_ns = next.start_ns;
      lifetime.at_end.raise(next.at_start);
      raise_to(others_rss_bytes, lifetime.max_rss_bytes);
    }
    const Descent& entry = lineage_[last];
    if (entry.wait != nullptr) {
      end_by_wait(last, others_rss_bytes);
    } else if (entry.image != nullptr && entry.image->process.ending == format::Ending::exited) {
      lifetimes_[last].end = {EndKind::exited, entry.image->process.exit_status & 0xff, std::nullopt};
    } else {
      look_whether_running(last);
    }
    pass_to_parent(first, last);
  }

  void end_by_wait(size_t index, const Observed& others_rss_bytes) {
    const Descent& entry = lineage_[index];
    Lifetime& lifetime = lifetimes_[index];
    const format::ChildRecord& wait = *entry.wait;
    const Descendants& waited = descendants_[entry.first];
    const bool launched = !trace_.launched.empty() && &wait == &trace_.launched[0].record;
    const bool saw_own_end = entry.image != nullptr && entry.image->process.ending == format::Ending::exited;
    const bool only_first_pid = (trace_.header.flags & format::kFirstPidOnly) != 0;
    lifetime.end = end_of_wait(wait.wait_status);

    uint64_t unseen_ns = wait.end_ns - std::min(wait.end_ns, lifetime.end_ns);
    const Observed seen_cpu_ns = lifetime.at_end.cpu_ns;
    if (!saw_own_end || (waited.exact && !only_first_pid)) {
      KernelCounts own = KernelCounts::of(wait).since(waited.counts);
      if (entry.image != nullptr && seen_cpu_ns) {
        // Any more than its threads could have used was an unknown descendant's.
        const Number threads = std::max(entry.image->process.running_thread_count, 1U);
        const Number lag_ns = wait.end_ns - std::min(wait.end_ns, last_clock_reading_ns(*entry.image));
        own.cpu_ns = at_most(own.cpu_ns, *seen_cpu_ns + threads * lag_ns);
      }
      lifetime.at_end.raise(own);
    }
    // A parent may wait long after the exit, but `run` does so at once.
    const uint64_t unseen_cpu_ns = nearest_count(excess(lifetime.at_end.cpu_ns, seen_cpu_ns).value_or(0));
    const std::optional<uint64_t> killed_ns = fatal_signal_ns(entry, lifetime);
    const bool was_awaited = launched || (wait.event == format::ChildEvent::reaped && wait.start_ns != 0 &&
                                          wait.start_ns + kLongestCallNs < wait.end_ns);
    if (saw_own_end ? !launched : killed_ns && !was_awaited) {
      const uint64_t until_killed_ns = std::max(killed_ns.value_or(0), lifetime.end_ns) - lifetime.end_ns;
      unseen_ns = std::min(unseen_ns, until_killed_ns + unseen_cpu_ns);
    }
    lifetime.may_have_ended_earlier = !was_awaited && !saw_own_end && !killed_ns;
    lifetime.end_ns += unseen_ns;

    const Observed rss_bytes = if_known(wait.max_rss_bytes);
    // The kernel's RSS counters lag a little, so only a clear excess is this image's own.
    if (!saw_own_end && rss_bytes > 1.25L * others_rss_bytes.value_or(0) &&
        rss_bytes > lifetime.max_rss_bytes) {
      lifetime.max_rss_bytes = lifetime.unsampled_rss_bytes = rss_bytes;
    }
  }

  static uint64_t last_clock_reading_ns(const Image& image) {
    return image.samples.empty() ? image.process.at_load.time_ns : image.samples.back().usage.time_ns;
  }

  void look_whether_running(size_t index) {
    if (lineage_[index].identity.pid == 0 || !is_this_boot(field_text(trace_.header.boot_id))) return;
    // A recorded process locks the trace that it writes, so this one is a copy, and the present is no part of
    // it.
    if (lineage_[index].image != nullptr && !trace_.in_use) return;
    const std::optional<ProcessIdentity> here = seen_from_here(lineage_[index].identity);
    if (!here) return;
    std::optional<LiveProcess> live = look_at_process(*here);
    if (!live) return;
    Lifetime& lifetime = lifetimes_[index];
    lifetime.end.kind = EndKind::running;
    KernelCounts now{if_known(live->cpu_ns), if_known(live->system_ns), if_known(live->page_faults), {}, {}};
    for (const auto& [tid, thread] : live->threads) {
      add_to(now.context_switches, if_known(thread.usage.context_switches));
      add_to(now.cpu_migrations, if_known(thread.usage.cpu_migrations));
    }
    lifetime.at_end.raise(now);
    lifetime.unsampled_rss_bytes = if_known(live->rss_bytes);
    raise_to(lifetime.max_rss_bytes, if_known(live->max_rss_bytes));
    raise_to(lifetime.max_rss_bytes, lifetime.unsampled_rss_bytes);
    if (lineage_.size() > 1) lifetime.live_sharing = look_at_sharing(here->pid);
    lifetime.live = std::make_unique<LiveProcess>(std::move(*live));
  }

  // Accounts for a child that was waited for in a way that left no counts.
  void pass_to_parent(size_t first, size_t last) {
    const Descent& head = lineage_[first];
    const format::ChildRecord* wait = lineage_[last].wait;
    if (!head.parent || has_counts(wait) || lifetimes_[last].live) return;
    const Descent& parent = lineage_[*head.parent];
    if (wait == nullptr && parent.image != nullptr && !head.began_with(format::ChildEvent::shell)) return;
    Descendants& waited = descendants_[parent.first];
    waited.exact = false;
    waited.counts.add(lifetimes_[last].at_end);
    waited.counts.add(descendants_[first].counts);
    raise_to(waited.max_rss_bytes, descendants_[first].max_rss_bytes);
    for (std::optional<size_t> i = first; i; i = lineage_[*i].successor) {
      raise_to(waited.max_rss_bytes, lifetimes_[*i].max_rss_bytes);
    }
  }

  const Trace& trace_;
  const std::vector<Descent>& lineage_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Descendants> descendants_;  // at the first image of each pid
};

}  // namespace

KernelCounts KernelCounts::of(const format::Usage& usage) {
  return {if_known(usage.cpu_ns), if_known(usage.system_ns), if_known(usage.page_faults),
          if_known(usage.context_switches), if_known(usage.cpu_migrations)};
}

KernelCounts KernelCounts::of(const format::ChildRecord& wait) {
  KernelCounts counts{if_known(wait.user_ns), if_known(wait.system_ns), if_known(wait.page_faults),
                      if_known(wait.context_switches), std::nullopt};
  add_to(counts.cpu_ns, counts.system_ns);
  return counts;
}

KernelCounts KernelCounts::since(const KernelCounts& base) const {
  KernelCounts change;
  for (const auto count : kKernelCounts) change.*count = excess(this->*count, base.*count);
  change.system_ns = at_most(change.system_ns, change.cpu_ns);
  return change;
}

void KernelCounts::add(const KernelCounts& other) {
  for (const auto count : kKernelCounts) add_to(this->*count, other.*count);
}

void KernelCounts::raise(const KernelCounts& other) {
  for (const auto count : kKernelCounts) raise_to(this->*count, other.*count);
}

std::vector<Lifetime> find_lifetimes(const Trace& trace, const std::vector<Descent>& lineage) {
  return LifetimeFinder(trace, lineage).find();
}

}  // namespace libstat
