#include "reporter/scan/scanned_trace.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <atomic>
#include <map>

#include "reporter/error.h"
#include "reporter/files.h"

namespace libstat::scan {
namespace {

using format::kBlockBytes;

struct ExtentStart {
  format::ExtentHeader extent;
  format::ProcessRecord process;
};

template <class Record>
bool copy_if_of_kind(format::RecordKind kind, std::span<const std::byte> bytes, Record& record) {
  if (kind == Record::kKind) std::memcpy(&record, bytes.data(), std::min(bytes.size(), sizeof record));
  return kind == Record::kKind;
}

void add_records(std::span<const std::byte> records, ImageRecords& image) {
  for (format::RecordHeader header{}; records.size() >= sizeof header;
       records = records.subspan(header.size_bytes)) {
    std::memcpy(&header, records.data(), sizeof header);
    if (header.size_bytes == 0 || header.size_bytes > records.size()) return;
    const auto record = records.first(header.size_bytes);
    copy_if_of_kind(header.kind, record, image.process);
    copy_if_of_kind(header.kind, record, image.shadow);
    copy_if_of_kind(header.kind, record, image.mapping_tables);
    copy_if_of_kind(header.kind, record, image.sampling);
    if (format::SiteRecord site{}; copy_if_of_kind(header.kind, record, site))
      image.frame_of_site[site.id] = site.frame_id;
  }
}

void append_bytes(std::vector<std::byte>& out, const auto& items) {
  const auto bytes = std::as_bytes(std::span(items));
  out.insert(out.end(), bytes.begin(), bytes.end());
}

}  // namespace

ScannedTrace::ScannedTrace(const std::string& path) : path_(path), file_(open_file(path, O_RDWR)) {
  void* header = mmap(nullptr, sizeof *header_, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (header == MAP_FAILED) throw_system_error(path);
  header_ = static_cast<format::FileHeader*>(header);
  id_ = mapping_at(read_mappings(getpid()), reinterpret_cast<uintptr_t>(header))->file;
}

ScannedTrace::~ScannedTrace() {
  munmap(header_, sizeof *header_);
}

std::optional<ImageRecords> ScannedTrace::find_image(const std::vector<Mapping>& mappings,
                                                     int32_t own_pid) const {
  // A fork still has its ancestors' extents mapped, but its id is higher than theirs.
  uint32_t id = 0;
  std::map<uint64_t, format::ExtentHeader> extents;
  for (const Mapping& mapping : mappings) {
    if (mapping.file != id_) continue;
    for (uint64_t offset = mapping.offset; offset < mapping.offset + mapping.range.bytes();) {
      ExtentStart start{};
      if (pread(file_.get(), &start, sizeof start, static_cast<off_t>(offset)) != sizeof start) break;
      const uint64_t bytes = start.extent.size_bytes;
      if (start.extent.magic != format::kExtentMagic || bytes < kBlockBytes ||
          bytes > mapping.range.bytes()) {
        offset += kBlockBytes;
        continue;
      }
      extents[offset] = start.extent;
      if (start.process.header.kind == format::RecordKind::process && start.process.pid == own_pid)
        id = std::max(id, start.extent.process_id);
      offset += bytes;
    }
  }
  if (id == 0) return std::nullopt;

  ImageRecords image;
  for (const auto& [offset, extent] : extents) {
    if (extent.process_id != id) continue;
    std::vector<std::byte> records(extent.size_bytes - sizeof extent);
    if (pread(file_.get(), records.data(), records.size(), static_cast<off_t>(offset + sizeof extent)) < 0)
      throw_system_error(path_);
    add_records(records, image);
  }
  return image;
}

// As the shim does it, since recorded processes may be claiming too.
uint64_t ScannedTrace::claim(uint64_t bytes) {
  std::atomic_ref used(header_->used_bytes);
  std::atomic_ref capacity(header_->capacity_bytes);
  std::vector<std::byte> zeros(bytes);
  const iovec block{zeros.data(), zeros.size()};
  if (pwritev2(file_.get(), &block, 1, 0, RWF_APPEND) != static_cast<ssize_t>(bytes))
    throw_system_error(path_);
  for (;;) {
    uint64_t start = used;
    const auto size = static_cast<uint64_t>(lseek(file_.get(), 0, SEEK_END));
    if (start > size) throw Error(path_ + ": has been truncated or overwritten; record it again");
    // Another process has taken the room.
    if (size - start < bytes) return claim(bytes);
    for (uint64_t known = capacity; known < size && !capacity.compare_exchange_weak(known, size);) {
    }
    if (used.compare_exchange_strong(start, start + bytes)) return start;
  }
}

void ScannedTrace::append(uint32_t process_id, const RecordedScan& scan) {
  format::ScanRecord record = scan.record;
  record.site_count = scan.sites.size();
  record.failure_bytes = static_cast<uint32_t>(scan.failure.size());
  const size_t record_bytes = round_up(
      sizeof record + std::span(scan.sites).size_bytes() + scan.failure.size(), format::kRecordAlignment);
  record.header = {format::ScanRecord::kKind, static_cast<uint32_t>(record_bytes)};
  const format::ExtentHeader extent{format::kExtentMagic, process_id,
                                    round_up(sizeof extent + record_bytes, kBlockBytes)};

  std::vector<std::byte> body;
  append_bytes(body, std::span(&record, 1));
  append_bytes(body, scan.sites);
  append_bytes(body, scan.failure);
  const auto offset = static_cast<off_t>(claim(extent.size_bytes));
  // The extent's header goes last, so that no reader sees half a result.
  if (pwrite(file_.get(), body.data(), body.size(), offset + off_t{sizeof extent}) != std::ssize(body) ||
      pwrite(file_.get(), &extent, sizeof extent, offset) != sizeof extent) {
    throw_system_error(path_);
  }
}

}  // namespace libstat::scan
