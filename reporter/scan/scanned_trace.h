// The trace of the processes that are scanned: it says where their tables are, and keeps the results.
#pragma once

#include <map>
#include <optional>

#include "reporter/descriptor.h"
#include "reporter/read/trace.h"
#include "reporter/scan/memory_map.h"
#include "shim/format/mappings.h"
#include "shim/format/shadow.h"

namespace libstat::scan {

// What a scan needs of one image's records. A record that is missing is all zeros.
struct ImageRecords {
  format::ProcessRecord process{};
  format::ShadowRecord shadow{};
  format::MappingTablesRecord mapping_tables{};
  format::SamplingRecord sampling{};
  std::map<uint32_t, uint64_t> frame_of_site;
};

class ScannedTrace {
 public:
  explicit ScannedTrace(const std::string& path);
  ScannedTrace(const ScannedTrace&) = delete;
  ScannedTrace& operator=(const ScannedTrace&) = delete;
  ~ScannedTrace();

  // As a process's mappings name it, which on an overlay is not as stat does.
  [[nodiscard]] const FileId& id() const { return id_; }

  // The records that a process is writing, found through its mappings, so that the size of the trace does
  // not matter. `own_pid` is in its own namespace. Empty if it runs a program that is not being recorded.
  [[nodiscard]] std::optional<ImageRecords> find_image(const std::vector<Mapping>& mappings,
                                                       int32_t own_pid) const;

  void append(uint32_t process_id, const RecordedScan& scan);

 private:
  uint64_t claim(uint64_t bytes);

  std::string path_;
  Descriptor file_;
  format::FileHeader* header_ = nullptr;
  FileId id_;
};

}  // namespace libstat::scan
