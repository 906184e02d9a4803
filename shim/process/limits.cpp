#include "shim/process/limits.h"

#include "shim/format/limits.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/platform/proc.h"
#include "shim/trace/records.h"

namespace libstat::limits {
namespace {

using format::kUnknown;

constexpr uint64_t kFirstReadingNs = 50 * kMillisecond, kRereadingNs = 10 * kSecond;

struct Reading {
  format::LimitsRecord* record = nullptr;
  uint64_t time_ns = 0;
};
LIBSTAT_PER_IMAGE constinit Reading last_reading;

struct Limits {
  uint64_t memory_bytes = kUnknown, millicpus = kUnknown;
};

// A cgroup's directory. The files are those of cgroups(7) and the kernel's cgroup-v2.rst.
class Group {
 public:
  Group(std::string_view hierarchy, std::string_view path) {
    root_size_ = (path_ << "/sys/fs/cgroup" << hierarchy).view().size();
    // One outside our cgroup namespace has no directory here.
    if (path != "/" && !path.starts_with("/..")) path_ << path;
    size_ = path_.view().size();
  }

  // A container often has its own group mounted as the root, and none of the directories on the way.
  bool go_to_parent() {
    if (size_ <= root_size_) return false;
    size_ = path_.resize(size_).view().rfind('/');
    return true;
  }

  std::string_view read(std::string_view name) {
    return read_start((path_.resize(size_) << "/" << name).c_str(), buffer_);
  }

 private:
  format::Text<512> path_;
  size_t root_size_, size_;
  char buffer_[48];
};

// No limit is "max", -1, or a number near 2^63.
uint64_t limit_in(std::string_view text) {
  constexpr uint64_t kUnlimited = uint64_t{1} << 62;
  const uint64_t number = text.starts_with("max") || text.starts_with('-') ? kUnknown : first_number(text);
  return number < kUnlimited ? number : kUnknown;
}

uint64_t millicpus_of(uint64_t quota, uint64_t period) {
  constexpr uint64_t kMilli = 1000;
  return quota == kUnknown || period == kUnknown || period == 0 ? kUnknown : quota * kMilli / period;
}

uint64_t unified_millicpus(Group& group) {
  const std::string_view text = group.read("cpu.max");
  return millicpus_of(limit_in(text), nth_number(text, 1));
}

uint64_t legacy_millicpus(Group& group) {
  const uint64_t quota = limit_in(group.read("cpu.cfs_quota_us"));
  return quota == kUnknown ? kUnknown : millicpus_of(quota, limit_in(group.read("cpu.cfs_period_us")));
}

uint64_t tightest(Group group, uint64_t (*limit_of)(Group&)) {
  uint64_t limit = kUnknown;
  do limit = std::min(limit, limit_of(group));
  while (group.go_to_parent());
  return limit;
}

bool lists(std::string_view controllers, std::string_view name) {
  for (size_t comma = 0; (comma = controllers.find(',')) != std::string_view::npos;) {
    if (std::string_view(controllers.data(), comma) == name) return true;
    controllers.remove_prefix(comma + 1);
  }
  return controllers == name;
}

// A line is "id:controllers:path". The unified hierarchy lists no controllers.
void tighten(Limits& limits, std::string_view line) {
  line.remove_prefix(line.find(':') + 1);
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  const std::string_view controllers(line.data(), colon);
  line.remove_prefix(colon + 1);
  Limits found;
  if (controllers.empty()) {
    found = {tightest({"", line}, [](Group& group) { return limit_in(group.read("memory.max")); }),
             tightest({"", line}, unified_millicpus)};
  }
  if (lists(controllers, "memory")) {
    found.memory_bytes = tightest({"/memory", line},
                                  [](Group& group) { return limit_in(group.read("memory.limit_in_bytes")); });
  }
  if (lists(controllers, "cpu")) found.millicpus = tightest({"/cpu", line}, legacy_millicpus);
  limits = {std::min(limits.memory_bytes, found.memory_bytes), std::min(limits.millicpus, found.millicpus)};
}

}  // namespace

void record() {
  last_reading.time_ns = now_ns();
  char buffer[2048];
  std::string_view groups = read_start("/proc/self/cgroup", buffer);
  if (groups.empty()) return;
  Limits limits;
  for (size_t end = 0; (end = groups.find('\n')) != std::string_view::npos; groups.remove_prefix(end + 1))
    tighten(limits, {groups.data(), end});
  const bool is_new = last_reading.record == nullptr;
  if (is_new) last_reading.record = trace::add<format::LimitsRecord>();
  if (last_reading.record == nullptr) return;
  // After a chroot the files are gone, while the limits still hold.
  if (is_new || limits.memory_bytes != kUnknown)
    store(last_reading.record->memory_bytes, limits.memory_bytes);
  if (is_new || limits.millicpus != kUnknown) store(last_reading.record->millicpus, limits.millicpus);
  if (is_new) trace::commit(*last_reading.record);
}

void record_if_due(uint64_t now_ns) {
  const uint64_t due_ns = last_reading.time_ns != 0 ? last_reading.time_ns + kRereadingNs
                                                    : trace::process->at_load.time_ns + kFirstReadingNs;
  if (now_ns >= due_ns) record();
}

}  // namespace libstat::limits
