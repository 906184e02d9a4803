#include "reporter/read/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "reporter/error.h"
#include "reporter/read/folding.h"
#include "reporter/read/snapshot.h"

namespace libstat {
namespace {

using Bytes = std::span<const std::byte>;

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::vector<std::string> split_arguments(std::string_view text) {
  std::vector<std::string> arguments;
  while (!text.empty()) {
    const std::string& argument = arguments.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(argument.size() + 1, text.size()));
  }
  return arguments;
}

// Gathers the records of one image. Each function returns false for a damaged record.
class ImageReader {
 public:
  explicit ImageReader(uint32_t id) : id_(id) {}

  bool add(format::RecordKind kind, Bytes record) {
    using enum format::RecordKind;
    switch (kind) {
      case unfinished:
      case mapping_tables:
        return true;
      case process:
        return add_process(record);
      case command:
        return add_command(record);
      case thread:
        return add_in_place(record, threads_);
      case sample:
        return add_sample(record);
      case child:
        return add_child(record);
      case wait_totals:
        return add_plain(record, image_.wait_totals);
      case tenant:
        return (image_.tenant = take<format::TenantRecord>(record)).has_value();
      case module:
        return add_module(record);
      case module_range:
        return add_plain(record, image_.module_ranges);
      case frames:
        return add_frames(record);
      case site:
        return add_plain(record, image_.sites, format::kFormat1SiteBytes);
      case sampling:
        return add_plain(record, image_.sampling);
      case site_history:
        return add_plain(record, image_.site_histories);
      case shadow:
        return add_plain(record, image_.shadows);
      case limits:
        return add_plain(record, image_.limits);
      case mapping_site:
        return add_plain(record, image_.mappings);
      case scan:
        return add_scan(record);
      case lock:
        return add_plain(record, image_.locks);
      case lock_origin:
        return add_plain(record, image_.lock_origins);
      case wait_site:
        return add_plain(record, image_.wait_sites);
      case thread_locks:
        return add_in_place(record, thread_locks_);
    }
    return false;
  }

  void finish(Trace& trace) {
    if (process_ == nullptr) return;
    trace.damaged_count += snapshot_threads(image_, process_, threads_);
    trace.damaged_count += snapshot_thread_locks(image_, thread_locks_);
    if (!is_sound(image_.process)) {
      trace.damaged_count++;
      return;
    }
    std::sort(image_.samples.begin(), image_.samples.end(),
              [](const auto& a, const auto& b) { return a.usage.time_ns < b.usage.time_ns; });
    trace.images.push_back(std::move(image_));
  }

 private:
  // Null if the bytes are too few.
  template <class Record>
  static const Record* view(Bytes record) {
    return record.size() < sizeof(Record) ? nullptr : reinterpret_cast<const Record*>(record.data());
  }

  // Copies the fixed part, and leaves `record` as what follows it.
  template <class Record>
  static std::optional<Record> take(Bytes& record) {
    if (record.size() < sizeof(Record)) return std::nullopt;
    const auto copy = snapshot<Record>(record.data());
    record = record.subspan(sizeof(Record));
    return copy;
  }

  // A record of an earlier format may end after `least_bytes`. The fields that it lacks are 0.
  template <class Record>
  static bool add_plain(Bytes record, std::vector<Record>& records, size_t least_bytes = sizeof(Record)) {
    if (record.size() < least_bytes) return false;
    Record copy{};
    if (record.size() >= sizeof copy) {
      copy = snapshot<Record>(record.data());
    } else {
      std::memcpy(static_cast<void*>(&copy), record.data(), record.size());
    }
    if (!is_sound(copy)) return false;
    records.push_back(copy);
    return true;
  }

  bool add_process(Bytes record) {
    const auto* source = view<format::ProcessRecord>(record);
    if (source == nullptr || source->id != id_ || process_ != nullptr) return false;
    process_ = source;
    image_.process = snapshot<format::ProcessRecord>(source);
    return true;
  }

  bool add_command(Bytes record) {
    const auto command = take<format::CommandRecord>(record);
    if (!command || command->bytes > record.size()) return false;
    image_.command = split_arguments(as_text(record.first(command->bytes)));
    return true;
  }

  template <class Record>
  static bool add_in_place(Bytes record, std::vector<const Record*>& sources) {
    const auto* source = view<Record>(record);
    if (source != nullptr) sources.push_back(source);
    return source != nullptr;
  }

  bool add_sample(Bytes record) {
    if (record.size() < sizeof(format::SampleRecord)) {
      const bool is_whole = add_plain(record, image_.samples, format::kFormat1SampleBytes);
      if (is_whole && image_.samples.back().usage.time_ns == 0) image_.samples.pop_back();
      return is_whole;
    }
    const auto sample = snapshot_sample(view<format::SampleRecord>(record));
    if (sample && !is_sound(*sample)) return false;
    if (sample) image_.samples.push_back(*sample);
    return true;
  }

  bool add_child(Bytes record) {
    const auto child = take<format::ChildRecord>(record);
    if (!child || !is_sound(*child) || child->command_bytes > record.size()) return false;
    image_.children.push_back({*child, split_arguments(as_text(record.first(child->command_bytes)))});
    return true;
  }

  bool add_module(Bytes record) {
    const auto found = take<format::ModuleRecord>(record);
    if (!found || found->path_bytes > record.size() || found->build_id_bytes > sizeof found->build_id)
      return false;
    image_.modules.push_back({*found, std::string(as_text(record.first(found->path_bytes)))});
    return true;
  }

  bool add_frames(Bytes record) {
    const auto chain = take<format::FramesRecord>(record);
    if (!chain || chain->count > record.size() / sizeof(format::Location)) return false;
    if (chain->caller_id >= chain->first_id) return false;
    const auto* first = reinterpret_cast<const format::Location*>(record.data());
    image_.frames.push_back({*chain, {first, first + chain->count}});
    return true;
  }

  bool add_scan(Bytes record) {
    const auto scan = take<format::ScanRecord>(record);
    if (!scan || !is_sound(*scan) || scan->site_count > record.size() / sizeof(format::ScanSite))
      return false;
    const auto* first = reinterpret_cast<const format::ScanSite*>(record.data());
    std::vector<format::ScanSite> sites(first, first + scan->site_count);
    record = record.subspan(std::span(sites).size_bytes());
    if (scan->failure_bytes > record.size() ||
        !std::ranges::all_of(sites, [](const auto& site) { return is_sound(site); }))
      return false;
    image_.scans.push_back(
        {*scan, std::move(sites), std::string(as_text(record.first(scan->failure_bytes)))});
    return true;
  }

  uint32_t id_;
  Image image_;
  // Left in place until every record is found, to be read together.
  const format::ProcessRecord* process_ = nullptr;
  std::vector<const format::ThreadRecord*> threads_;
  std::vector<const format::ThreadLocksRecord*> thread_locks_;
};

// `records` is short of the extent's end where the file is. Returns the number of damaged records.
size_t read_records(Bytes records, bool cut_short, ImageReader& reader) {
  size_t damaged_count = 0;
  while (records.size() >= sizeof(format::RecordHeader)) {
    const auto header = snapshot<format::RecordHeader>(records.data());
    if (header.size_bytes == 0)
      return damaged_count + (header.kind == format::RecordKind::unfinished ? 0 : 1);
    if (header.size_bytes % format::kRecordAlignment != 0) return damaged_count + 1;
    if (header.size_bytes > records.size()) return damaged_count + (cut_short ? 0 : 1);
    if (!reader.add(header.kind, records.first(header.size_bytes))) damaged_count++;
    records = records.subspan(header.size_bytes);
  }
  return damaged_count;
}

void read_extents(Bytes bytes, Trace& trace) {
  std::vector<ImageReader> readers;
  std::unordered_map<uint32_t, size_t> reader_of_id;
  std::vector<SeenExtent> seen;
  // After a block with no extent, one that is being set up may show its later blocks.
  bool at_boundary = true;
  for (size_t offset = format::kBlockBytes; offset + sizeof(format::ExtentHeader) <= bytes.size();) {
    const auto extent = snapshot<format::ExtentHeader>(&bytes[offset]);
    const size_t left = bytes.size() - offset;
    if (extent.magic != format::kExtentMagic || extent.size_bytes == 0 || extent.size_bytes > kLargestValue ||
        extent.size_bytes % format::kBlockBytes != 0 ||
        (extent.size_bytes > left && !trace.truncated && !trace.in_use)) {
      if (at_boundary && extent.magic != 0) trace.damaged_count++;
      at_boundary = false;
      offset += format::kBlockBytes;
      continue;
    }
    seen.push_back({offset, extent.process_id});
    if (extent.process_id < format::kSlotTableExtent) {
      const auto [known, is_new] = reader_of_id.try_emplace(extent.process_id, readers.size());
      if (is_new) readers.emplace_back(extent.process_id);
      const Bytes records = bytes.subspan(offset, std::min(extent.size_bytes, left)).subspan(sizeof extent);
      trace.damaged_count += read_records(records, extent.size_bytes > left, readers[known->second]);
    }
    at_boundary = true;
    offset += extent.size_bytes;
  }
  trace.images.reserve(readers.size());
  for (ImageReader& reader : readers) reader.finish(trace);
  read_slots(bytes, seen, trace);
}

void read_launched(Trace& trace) {
  const format::ChildRecord& record = trace.header.launched;
  if (record.header.kind == format::RecordKind::unfinished) return;
  if (record.header.kind != format::RecordKind::child || !is_sound(record) ||
      record.event != format::ChildEvent::spawned ||
      record.command_bytes > sizeof trace.header.launched_command) {
    trace.damaged_count++;
    return;
  }
  trace.launched.push_back({record, split_arguments({trace.header.launched_command, record.command_bytes})});
}

}  // namespace

void require_trace_header(Bytes bytes, const std::string& path) {
  if (bytes.empty())
    throw Error(path +
                ": is empty; if it was truncated while a program recorded into it, that recording is lost; "
                "record a trace with `statreport run -- PROGRAM`");
  format::FileHeader header{};
  std::memcpy(&header, bytes.data(), std::min(bytes.size(), sizeof header));
  if (header.magic != format::kTraceMagic) {
    throw Error(
        path +
        ": is not a libstat trace, or has been overwritten; record one with `statreport run -- PROGRAM`");
  }
  if (header.version > format::kTraceVersion) {
    throw Error(fmt::format("{}: format {} is newer than this statreport ({}); upgrade it", path,
                            header.version, format::kTraceVersion));
  }
  if (bytes.size() < sizeof header || header.version == 0) {
    throw Error(path + ": its header is truncated or damaged; copy or record the trace again");
  }
}

Trace parse_trace(Bytes bytes, const std::string& path, bool in_use) {
  require_trace_header(bytes, path);
  Trace trace;
  trace.header = snapshot<format::FileHeader>(bytes.data());
  trace.in_use = in_use;
  trace.truncated = !in_use && trace.header.used_bytes > bytes.size();
  read_launched(trace);
  // To the end of the file, since used_bytes may be damaged or already out of date.
  read_extents(bytes, trace);
  return trace;
}

}  // namespace libstat
