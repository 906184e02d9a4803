#include "reporter/model/lineage.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

using format::ChildEvent;
using Arguments = std::vector<std::string>;

// Of the starts that no pid can place, an image is compared with this many, newest first.
constexpr size_t kMostOpenStarts = 1024;

// Whether an image with the arguments `loaded` is the very one that exec was asked for.
bool is_same_program(const Arguments& asked, const Arguments& loaded) {
  if (asked.empty() || loaded.empty() || asked[0] == loaded[0]) return true;
  const std::string name = program_name(asked);
  if (name == program_name(loaded) || name.starts_with("ld-") || name.starts_with("ld.so")) return true;
  // A script's interpreter comes before the script's path, and then its arguments.
  if (asked.size() > 1 && loaded.size() > asked.size() &&
      std::equal(asked.rbegin(), asked.rend() - 1, loaded.rbegin())) {
    return true;
  }
  constexpr size_t kInterpreterWords = 8;
  for (size_t i = 1; i < std::min(loaded.size(), kInterpreterWords); i++) {
    if (base_name(loaded[i]) == name) return true;
  }
  return false;
}

// Replays the trace's starts and ends in order of time, which is what tells apart the holders of a pid.
class Linker {
 public:
  explicit Linker(const Trace& trace) : trace_(trace) {}

  std::vector<Descent> link() {
    const std::vector<Event> events = ordered_events();
    const auto first_load =
        std::find_if(events.begin(), events.end(), [](const Event& e) { return e.child == nullptr; });
    if (first_load != events.end()) root_namespace_ = first_load->image->process.pid_namespace;
    for (const Event& event : events) {
      now_ns_ = event.time_ns;
      if (event.child == nullptr) {
        load(*event.image);
      } else if (event.image == nullptr) {
        announce(*event.child, std::nullopt);
      } else {
        witness(*event.child, entry_of_id_.at(event.image->process.id));
      }
    }
    return std::move(entries_);
  }

 private:
  // An image's load if `child` is null, and the launch by `run` if `image` is.
  struct Event {
    uint64_t time_ns;
    const Image* image;
    const RecordedChild* child;
  };

  [[nodiscard]] bool has_flag(format::RunFlag flag) const { return (trace_.header.flags & flag) != 0; }

  [[nodiscard]] std::vector<Event> ordered_events() const {
    std::vector<Event> events;
    for (const RecordedChild& child : trace_.launched) events.push_back({0, nullptr, &child});
    for (const Image& image : trace_.images) {
      const uint64_t load_ns = image.process.at_load.time_ns;
      events.push_back({load_ns, &image, nullptr});
      for (const RecordedChild& child : image.children) {
        const format::ChildRecord& record = child.record;
        const uint64_t time_ns = record.event == ChildEvent::reaped ? record.end_ns : record.start_ns;
        if (time_ns != 0) events.push_back({std::max(time_ns, load_ns), &image, &child});
      }
    }
    std::stable_sort(events.begin(), events.end(),
                     [](const Event& a, const Event& b) { return a.time_ns < b.time_ns; });
    return events;
  }

  // The present image of a pid that is not known to have ended.
  [[nodiscard]] std::optional<size_t> holder_of(uint64_t pid_namespace, int32_t pid) const {
    const auto found = holders_.find({pid_namespace, pid});
    if (found == holders_.end() || has_ended(found->second)) return std::nullopt;
    return found->second;
  }

  [[nodiscard]] bool has_ended(size_t index) const {
    const Descent& entry = entries_[index];
    return entry.successor || (entry.wait != nullptr && entry.wait->end_ns < now_ns_);
  }

  void hold_pid(size_t index) {
    const ProcessIdentity& identity = entries_[index].identity;
    if (identity.pid != 0) holders_[{identity.pid_namespace, identity.pid}] = index;
  }

  size_t add_entry(std::optional<size_t> parent) {
    static const Arguments no_command;
    Descent& entry = entries_.emplace_back();
    entry.command = &no_command;
    entry.parent = parent;
    entry.first = entries_.size() - 1;
    return entry.first;
  }

  size_t add_successor(size_t predecessor) {
    const size_t index = add_entry(entries_[predecessor].parent);
    Descent& entry = entries_[index];
    Descent& old = entries_[predecessor];
    entry.identity = old.identity;
    entry.first = old.first;
    entry.wait = std::exchange(old.wait, nullptr);
    entry.predecessor = predecessor;
    old.successor = index;
    open_starts_.erase(predecessor);
    return index;
  }

  // An entry that stays unrecorded unless an image comes to fill it.
  void announce(const RecordedChild& child, std::optional<size_t> owner) {
    const bool is_exec = owner && child.record.event == ChildEvent::replaced;
    const size_t index = is_exec ? add_successor(*owner) : add_entry(owner);
    Descent& entry = entries_[index];
    entry.origin = &child;
    entry.command = &child.command;
    if (!is_exec) {
      entry.identity.pid = child.record.pid;
      entry.identity.pid_namespace = owner ? entries_[*owner].identity.pid_namespace : root_namespace_;
      entry.identity.seen_ns = child.record.start_ns;
      if (child.record.end_ns != 0) entry.wait = &child.record;
      open_starts_.insert(index);
    }
    hold_pid(index);
  }

  void witness(const RecordedChild& child, size_t owner) {
    if (child.record.event == ChildEvent::reaped) return reap(child.record, owner);
    if (child.record.event == ChildEvent::signalled) {
      if (const auto target = holder_of(entries_[owner].identity.pid_namespace, child.record.pid))
        entries_[*target].signals.push_back(&child.record);
      return;
    }
    if (child.record.event == ChildEvent::replaced ? entries_[owner].successor.has_value()
                                                   : has_flag(format::kFirstPidOnly)) {
      return;
    }
    announce(child, owner);
  }

  void reap(const format::ChildRecord& record, size_t owner) {
    std::optional<size_t> child = holder_of(entries_[owner].identity.pid_namespace, record.pid);
    if (!child) {
      // A child in a pid namespace of its own knows itself by another number.
      const auto foreign = foreign_children_.find(entries_[owner].first);
      if (foreign == foreign_children_.end()) return;
      child = foreign->second;
      foreign_children_.erase(foreign);
    }
    while (entries_[*child].successor) child = entries_[*child].successor;
    if (entries_[*child].wait == nullptr) entries_[*child].wait = &record;
    open_starts_.erase(*child);
  }

  // Whether the image is a later one of the same process, and not of a new process with the same pid.
  [[nodiscard]] bool continues(const Descent& holder, const Image& image) const {
    const format::ProcessRecord& process = image.process;
    if (process.forked_from_id != 0) {
      return holder.image == nullptr && holder.began_with(ChildEvent::spawned) && holder.parent &&
             holder.parent == forked_from(image);
    }
    if (holder.identity.start_ticks != format::kUnknown && process.start_ticks != format::kUnknown) {
      return holder.identity.start_ticks == process.start_ticks;
    }
    return holder.image == nullptr || holder.image->process.ending == format::Ending::none;
  }

  [[nodiscard]] std::optional<size_t> forked_from(const Image& image) const {
    auto found = entry_of_id_.find(image.process.forked_from_id);
    // Its parent may have been folded.
    if (found == entry_of_id_.end() && image.tenant) found = entry_of_id_.find(image.tenant->ancestor_id);
    return found == entry_of_id_.end() ? std::nullopt : std::optional(found->second);
  }

  // The start of a shell, whose pid was not known, or of a child in another pid namespace.
  [[nodiscard]] std::optional<size_t> find_open_start(const Image& image, uint64_t pid_namespace) const {
    std::optional<size_t> best;
    int best_score = 0;
    size_t tries = 0;
    for (auto open = open_starts_.rbegin(); open != open_starts_.rend() && tries++ < kMostOpenStarts;
         ++open) {
      const Descent& entry = entries_[*open];
      if (!entry.parent || has_ended(*open)) continue;
      int score = 0;
      if (entry.began_with(ChildEvent::shell) && program_name(image.command) == "sh") {
        // The record may hold only the start of the script.
        const bool same_script =
            !entry.command->empty() && image.command.back().starts_with(entry.command->back());
        score = (entries_[*entry.parent].identity.pid == image.process.parent_pid ? 2 : 0) +
                (same_script ? 1 : 0);
      } else if (entry.identity.pid_namespace != pid_namespace && image.process.parent_pid == 0) {
        score = is_same_program(*entry.command, image.command) ? 3 : 0;
      }
      if (score > best_score) best = *open;
      best_score = std::max(best_score, score);
      if (best_score == 3) break;
    }
    return best;
  }

  size_t place(const Image& image, uint64_t pid_namespace) {
    const format::ProcessRecord& process = image.process;
    if (const auto holder = holder_of(pid_namespace, process.pid);
        holder && continues(entries_[*holder], image)) {
      const Descent& entry = entries_[*holder];
      const bool is_awaited = entry.image == nullptr && (has_flag(format::kNoArguments) ||
                                                         is_same_program(*entry.command, image.command));
      return is_awaited ? *holder : add_successor(*holder);
    }
    if (const auto start = find_open_start(image, pid_namespace)) return *start;
    const auto forker = forked_from(image);
    const size_t index = add_entry(forker ? forker : holder_of(pid_namespace, process.parent_pid));
    if (forker && entries_[*forker].identity.pid_namespace != pid_namespace) {
      foreign_children_.emplace(entries_[*forker].first, index);
    }
    return index;
  }

  void load(const Image& image) {
    const format::ProcessRecord& process = image.process;
    // Without /proc, as after a chroot, it is most likely where the run began.
    const uint64_t pid_namespace =
        process.pid_namespace == format::kUnknown ? root_namespace_ : process.pid_namespace;
    const size_t index = place(image, pid_namespace);
    Descent& entry = entries_[index];
    entry.image = &image;
    entry.command = entry.is_fork() && entry.parent && image.command.empty() ? entries_[*entry.parent].command
                                                                             : &image.command;
    entry.identity = {process.pid, pid_namespace, process.start_ticks, process.at_load.time_ns};
    if (image.tenant && image.tenant->wait.end_ns != 0) entry.wait = &image.tenant->wait;
    entry_of_id_[process.id] = index;
    open_starts_.erase(index);
    hold_pid(index);
  }

  const Trace& trace_;
  uint64_t root_namespace_ = format::kUnknown;
  uint64_t now_ns_ = 0;
  std::vector<Descent> entries_;
  std::unordered_map<uint32_t, size_t> entry_of_id_;
  std::map<std::pair<uint64_t, int32_t>, size_t> holders_;  // by pid namespace and pid
  std::set<size_t> open_starts_;                            // announced, and not yet filled
  std::multimap<size_t, size_t> foreign_children_;          // by their parent's first image
};

}  // namespace

std::vector<Descent> trace_lineage(const Trace& trace) {
  return Linker(trace).link();
}

}  // namespace libstat
