#include <fmt/format.h>
#include <fmt/ranges.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "reporter/error.h"
#include "reporter/export/export.h"
#include "reporter/export/numbering.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

using protozero::pbf_writer;

// The field numbers of pprof's profile.proto.
// clang-format off
enum ProfileField : uint32_t { kSampleType = 1, kSample, kMapping, kLocation, kFunction, kStringTable,
                               kTimeNanos = 9, kDurationNanos, kDefaultSampleType = 14 };
enum ValueTypeField : uint32_t { kValueType = 1, kValueUnit };
enum SampleField : uint32_t { kSampleLocations = 1, kSampleValues };
enum MappingField : uint32_t { kMappingId = 1, kMappingLimit = 3, kMappingFile = 5, kMappingBuildId,
                               kHasFunctions, kHasFilenames, kHasLineNumbers, kHasInlineFrames };
enum LocationField : uint32_t { kLocationId = 1, kLocationMapping, kLocationAddress, kLocationLine };
enum LineField : uint32_t { kLineFunction = 1, kLineNumber };
enum FunctionField : uint32_t { kFunctionId = 1, kFunctionName, kFunctionFile = 4 };
// clang-format on

// Addresses are relative to their module, so each mapping spans the whole address space.
constexpr uint64_t kAddressLimit = uint64_t{1} << 48;

struct SampleType {
  const char* name;
  const char* unit;
  uint64_t (*value)(const ProfileSample&);
};

constexpr char kDefaultType[] = "peak_space";
constexpr SampleType kSampleTypes[] = {
    {"alloc_objects", "count", [](const ProfileSample& s) { return s.heap.allocation_count.value; }},
    {"alloc_space", "bytes", [](const ProfileSample& s) { return s.heap.allocated_bytes.value; }},
    {"inuse_objects", "count", [](const ProfileSample& s) { return s.heap.live_at_end_count.value; }},
    {"inuse_space", "bytes", [](const ProfileSample& s) { return s.heap.live_at_end_bytes.value; }},
    {kDefaultType, "bytes", [](const ProfileSample& s) { return s.heap.live_at_peak_bytes.value; }},
    {"contentions", "count", [](const ProfileSample& s) { return s.wait_count; }},
    {"delay", "nanoseconds", [](const ProfileSample& s) { return s.wait_ns; }},
};

// The path of the run's executable. A trace holds only the modules that its stacks pass through, and does not
// mark the executable, so this goes by file names. Failing those, it is the name that the program was run by.
std::string main_binary(const Run& run) {
  const Process& process = run.last_main_image();
  const std::string program = program_name(process.command);
  const Module* found = nullptr;
  for (const Module& module : process.stacks.modules) {
    const std::string_view name = base_name(module.path);
    if (name.ends_with(".so") || name.find(".so.") != std::string_view::npos) continue;
    // A program may be run through a link with another name, as python3 is.
    if (found == nullptr || name == program) found = &module;
  }
  return found != nullptr ? found->path : program;
}

// Writes each table's entries as they are first needed. Only one message can be open at a time, so the
// strings and ids that a message refers to are looked up before it is begun.
class PprofWriter {
 public:
  explicit PprofWriter(const std::vector<Run>& runs) {
    string_index("");
    for (const SampleType& type : kSampleTypes) {
      const int64_t name = string_index(type.name);
      const int64_t unit = string_index(type.unit);
      pbf_writer message(profile_, kSampleType);
      message.add_int64(kValueType, name);
      message.add_int64(kValueUnit, unit);
    }
    profile_.add_int64(kDefaultSampleType, string_index(kDefaultType));
    add_times(runs);
    for (const Run& run : runs) {
      for (const Process& process : run.processes) {
        for (const Module& module : process.stacks.modules) add_build_id(module);
      }
    }
    // profile.proto says that the first mapping is the main binary.
    mapping_id(main_binary(runs.front()));
  }

  void add(const ProfileSample& sample) {
    std::vector<uint64_t> locations;
    for (const Frame* frame : sample.stack) locations.push_back(location_id(*frame));
    std::vector<uint64_t> values;
    for (const SampleType& type : kSampleTypes) values.push_back(type.value(sample));
    pbf_writer message(profile_, kSample);
    message.add_packed_uint64(kSampleLocations, locations.begin(), locations.end());
    message.add_packed_uint64(kSampleValues, values.begin(), values.end());
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  void add_times(const std::vector<Run>& runs) {
    Number start = runs.front().start_unix_seconds;
    Number end = start;
    for (const Run& run : runs) {
      start = std::min<Number>(start, run.start_unix_seconds);
      end = std::max(end, run.start_unix_seconds + run.figures[Figure::total_wall_seconds].value_or(0));
    }
    const auto nanoseconds = [](Number seconds) {
      return static_cast<int64_t>(std::min(seconds * 1e9L, 0x1p62L));
    };
    profile_.add_int64(kTimeNanos, nanoseconds(start));
    profile_.add_int64(kDurationNanos, nanoseconds(end - start));
  }

  // A path that stood for several builds gets no id.
  void add_build_id(const Module& module) {
    const std::string id = fmt::format("{:02x}", fmt::join(module.build_id, ""));
    std::string& known = build_ids_.try_emplace(module.path, id).first->second;
    if (known != id) known.clear();
  }

  int64_t string_index(const std::string& text) {
    return strings_(text, [&](uint32_t) { profile_.add_string(kStringTable, printable(text)); });
  }

  uint64_t mapping_id(const std::string& path) {
    return 1 + mappings_(path, [&](uint32_t number) {
             const int64_t file = string_index(path);
             const int64_t build_id = string_index(build_ids_[path]);
             pbf_writer message(profile_, kMapping);
             message.add_uint64(kMappingId, number + 1);
             message.add_uint64(kMappingLimit, kAddressLimit);
             message.add_int64(kMappingFile, file);
             message.add_int64(kMappingBuildId, build_id);
             // Without these flags, pprof would look the addresses up again, in whatever file now has that
             // path.
             for (const uint32_t done : {kHasFunctions, kHasFilenames, kHasLineNumbers, kHasInlineFrames})
               message.add_bool(done, true);
           });
  }

  uint64_t function_id(const Frame& frame) {
    const int64_t name = string_index(frame_name(frame));
    const int64_t file = string_index(frame.file.value_or(""));
    return 1 + functions_(name << 32 | file, [&](uint32_t number) {
             pbf_writer message(profile_, kFunction);
             message.add_uint64(kFunctionId, number + 1);
             message.add_int64(kFunctionName, name);
             message.add_int64(kFunctionFile, file);
           });
  }

  uint64_t location_id(const Frame& frame) {
    return 1 + locations_(&frame, [&](uint32_t number) {
             const uint64_t mapping = mapping_id(frame.module.value_or("[unknown]"));
             const uint64_t function = function_id(frame);
             pbf_writer message(profile_, kLocation);
             message.add_uint64(kLocationId, number + 1);
             message.add_uint64(kLocationMapping, mapping);
             message.add_uint64(kLocationAddress, frame.address);
             pbf_writer line(message, kLocationLine);
             line.add_uint64(kLineFunction, function);
             line.add_int64(kLineNumber, frame.line.value_or(0));
           });
  }

  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::unordered_map<std::string, std::string> build_ids_;
  Numbering<std::string> strings_, mappings_;
  Numbering<int64_t> functions_;
  Numbering<const Frame*> locations_;
};

std::string gzipped(const std::string& bytes) {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  if (bytes.size() > INT32_MAX)
    throw Error("the profile is over protobuf's limit of 2 GiB; export fewer traces");
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string export_pprof(const std::vector<Run>& runs, const std::vector<Profile>& profiles) {
  PprofWriter writer(runs);
  for (const Profile& profile : profiles) {
    for (const ProfileSample& sample : profile.samples) writer.add(sample);
  }
  return gzipped(writer.bytes());
}

}  // namespace libstat
