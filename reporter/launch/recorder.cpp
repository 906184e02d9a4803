#include "reporter/launch/recorder.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <filesystem>
#include <memory>

#include "reporter/environment.h"
#include "reporter/files.h"
#include "reporter/kernel.h"
#include "reporter/launch/preload.h"
#include "reporter/model/load.h"
#include "reporter/read/live.h"
#include "reporter/scan/exit_scanner.h"
#include "reporter/text/quantity.h"
#include "shim/format/placement.h"

namespace libstat {
namespace {

std::string checked_stacks(const std::string& stacks) {
  if (stacks == "auto" || stacks == "all" || stacks == "off") return stacks;
  const std::optional<Number> interval_bytes = parse_quantity(stacks, Unit::bytes);
  if (!interval_bytes || *interval_bytes < 1 || *interval_bytes > 0x1p40L) {
    throw Error(
        fmt::format("--stacks {}: use auto, all, off, or the bytes between samples, such as 64KiB", stacks));
  }
  return std::to_string(static_cast<uint64_t>(*interval_bytes));
}

void describe_launch(format::FileHeader& header, const std::vector<std::string>& command) {
  std::string arguments;
  for (const std::string& argument : command) {
    arguments.append(argument).push_back('\0');
    if ((header.flags & format::kNoArguments) != 0) break;
  }
  const size_t size = arguments.copy(header.launched_command, sizeof header.launched_command);
  header.launched_command[size - 1] = '\0';
  format::ChildRecord& launched = header.launched;
  launched.header = {format::RecordKind::child, sizeof launched + sizeof header.launched_command};
  launched.event = format::ChildEvent::spawned;
  launched.pid = header.first_pid;
  launched.command_bytes = static_cast<uint32_t>(size);
  launched.start_ns = monotonic_now_ns();
  launched.user_ns = launched.system_ns = launched.max_rss_bytes = format::kUnknown;
  launched.page_faults = launched.context_switches = format::kUnknown;
}

// Reserves the numbers of the streams that we were started without, or a message could land in the trace.
std::vector<Descriptor> hold_closed_streams() {
  std::vector<Descriptor> held;
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0) held.emplace_back(open("/", O_PATH | O_CLOEXEC));
  }
  return held;
}

std::string run_variable_of(const auto& run, const std::string& path) {
  format::Text<2 * format::Path::capacity()> variable;
  format::append_run_value(variable << format::kRunVariable << "=", run, path);
  return std::string(variable.view());
}

// The program may have truncated the file, or written its own output there.
bool holds_run(const Descriptor& file, const std::string& path, const std::string& run_variable) {
  format::FileHeader found{};
  return pread(file.get(), &found, sizeof found, 0) == sizeof found &&
         run_variable_of(found, path) == run_variable;
}

}  // namespace

Recorder::Recorder(const Launch& launch, const RecordOptions& options,
                   const std::optional<Allocator>& allocator) {
  const std::vector<Descriptor> held = hold_closed_streams();
  Launch preloaded = launch;
  preloaded.variables.push_back(preload_variable(find_shim(), allocator));
  if (!options.stacks.empty())
    preloaded.variables.push_back("LIBSTAT_STACKS=" + checked_stacks(options.stacks));
  std::optional<scan::ExitScanner> scanner;
  if (options.leaks) {
    preloaded.variables.emplace_back("LIBSTAT_STACKS=all");
    preloaded.tracer = scanner.emplace().pid();
  }
  child_.emplace(preloaded);

  const auto placement = std::make_unique<format::Placement<DirectKernel>>();
  format::FileHeader& header = placement->header;
  header.first_pid = child_->pid();
  if (options.no_children || environment_value("LIBSTAT_CHILDREN") == "0")
    header.flags |= format::kFirstPidOnly;
  if (options.no_arguments || environment_value("LIBSTAT_ARGS") == "0") header.flags |= format::kNoArguments;
  if (options.leaks) header.flags |= format::kScanAtExit;
  describe_launch(header, launch.command);
  const long fd = placement->create(
      options.output.empty() ? environment_value("LIBSTAT_OUTPUT") : options.output, launch.command[0]);
  path = placement->path.view();
  diverted = placement->diverted;
  trace_ = Descriptor(static_cast<int>(fd));
  void* mapped =
      fd < 0 ? MAP_FAILED : mmap(nullptr, sizeof header, PROT_READ | PROT_WRITE, MAP_SHARED, trace_.get(), 0);
  if (mapped == MAP_FAILED) {
    throw Error(fmt::format("cannot create the trace {}: {}; choose another place with -o", path,
                            std::strerror(fd < 0 ? static_cast<int>(-fd) : errno)));
  }
  try {
    if (scanner) scanner->follow(child_->pid(), path);
  } catch (const Error&) {
    unlink(path.c_str());
    throw;
  }
  header_ = static_cast<format::FileHeader*>(mapped);
  header_->launched.start_ns = monotonic_now_ns();

  run_variable_ = run_variable_of(header, path);
}

Recorder::~Recorder() {
  if ((!started_ || !keep) &&
      holds_run(Descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)), path, run_variable_))
    unlink(path.c_str());
  munmap(header_, sizeof *header_);
}

void Recorder::start() {
  header_->launched.start_ns = child_->start(run_variable_);
  header_->launcher = child_->before_exec();
  started_ = true;
}

int Recorder::wait() {
  const format::ChildRecord end = child_->wait();
  if (holds_run(trace_, path, run_variable_)) {
    format::ChildRecord& launched = header_->launched;
    launched.wait_status = end.wait_status;
    launched.user_ns = end.user_ns;
    launched.system_ns = end.system_ns;
    launched.max_rss_bytes = end.max_rss_bytes;
    launched.page_faults = end.page_faults;
    launched.context_switches = end.context_switches;
    __atomic_store_n(&launched.end_ns, end.end_ns, __ATOMIC_RELEASE);
  }
  interruption = child_->interruption();
  child_.reset();
  return end.wait_status;
}

Run Recorder::load() const {
  const std::string held = fmt::format("/proc/self/fd/{}", trace_.get());
  std::error_code gone;
  const bool moved = std::filesystem::exists(held, gone) && !std::filesystem::equivalent(path, held, gone);
  Run run = load_run(moved ? held : path);
  run.path = path;
  return run;
}

}  // namespace libstat
