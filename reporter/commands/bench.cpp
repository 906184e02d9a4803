#include "reporter/commands/bench.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "reporter/compare/comparison.h"
#include "reporter/files.h"
#include "reporter/launch/capture.h"
#include "reporter/launch/preload.h"
#include "reporter/launch/recorder.h"
#include "reporter/render/benchmark.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// Slop and retained memory vary little, and take a run of their own.
constexpr uint32_t kMostRecordedRuns = 3;

struct Interrupted {
  int signal;
};

class ProgressBar {
 public:
  explicit ProgressBar(size_t step_count) : step_count_(step_count) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { draw(""); }

  void begin_step() {
    constexpr size_t kWidth = 24;
    draw(fmt::format("[{:<{}}] {}/{}", std::string(kWidth * done_ / step_count_, '#'), kWidth, done_,
                     step_count_));
    done_++;
  }

 private:
  static void draw(const std::string& line) {
    if (isatty(STDERR_FILENO) != 0) std::fprintf(stderr, "\r%-48s\r", line.c_str());
  }

  size_t step_count_;
  size_t done_ = 0;
};

// One run's streams. Its output is dropped, and its errors are kept in case it fails.
class Trial {
 public:
  Trial(const BenchOptions& options, const std::optional<Allocator>& allocator)
      : allocator_(allocator),
        input_(open_file(options.input, O_RDONLY)),
        output_(open_file("/dev/null", O_WRONLY)),
        launch_{options.command, {}, {input_.get(), output_.get(), errors_.fd()}} {}

  format::ChildRecord time() {
    launch_.variables = {preload_variable(std::nullopt, allocator_)};
    Child child(launch_);
    child.start();
    format::ChildRecord record = child.wait();
    record.user_ns -= child.before_exec().user_ns;
    record.system_ns -= child.before_exec().system_ns;
    require_success(record.wait_status, child.interruption());
    return record;
  }

  Run record() {
    const std::string output = std::filesystem::temp_directory_path() / "libstat-bench-%p.bin";
    Recorder recorder(launch_, {.output = output, .stacks = "off"}, allocator_);
    recorder.keep = false;
    recorder.start();
    const int status = recorder.wait();
    require_success(status, recorder.interruption);
    return recorder.load();
  }

 private:
  void require_success(int status, int interruption) const {
    if (interruption != 0) throw Interrupted{interruption};
    if (status == 0) return;
    std::string said = errors_.text();
    said.erase(said.find_last_not_of(" \r\n") + 1);
    said.erase(0, said.rfind('\n') + 1);
    throw Error(fmt::format(
        "{} {}{}{}; bench needs a command that succeeds", command_text(launch_.command),
        WIFSIGNALED(status)
            ? fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
            : fmt::format("failed with exit status {}", WEXITSTATUS(status)),
        allocator_ ? " on " + allocator_->name : "",
        said.empty() ? "" : ", saying: " + shorten(printable(said), 200)));
  }

  const std::optional<Allocator>& allocator_;
  Descriptor input_;
  Descriptor output_;
  Capture errors_;
  Launch launch_;
};

void add_recorded_run(const Run& run, const std::optional<Allocator>& allocator, Contender& contender,
                      std::vector<std::string>& remarks) {
  if (const auto problem = allocator ? verify_allocator(*allocator, run) : std::nullopt)
    remarks.push_back(*problem);
  contender.allocator = allocator ? allocator->name : run.processes.front().allocator.value_or("its own");
  const Measurement measurement = measurement_of(run, Origin::trace);
  for (const auto& [figure, values] :
       {std::pair(Figure::max_slop_bytes, &contender.max_slop_bytes),
        std::pair(Figure::breakdown_retained_bytes, &contender.retained_bytes)}) {
    if (const auto& value = run.figures[figure]) values->push_back(*value);
    if (const auto why = measurement.why_partial(figure)) remarks.push_back(*why);
  }
}

void add_timed_run(const format::ChildRecord& record, Contender& contender) {
  contender.wall_seconds.push_back((record.end_ns - record.start_ns) / 1e9L);
  contender.cpu_seconds.push_back((record.user_ns + record.system_ns) / 1e9L);
  if (record.max_rss_bytes != format::kUnknown) contender.max_rss_bytes.push_back(record.max_rss_bytes);
}

Benchmark measure_benchmark(const BenchOptions& options) {
  const std::string program = find_program(options.command[0]);
  std::vector<std::optional<Allocator>> allocators;
  for (const std::string& name : options.allocators) allocators.emplace_back(find_allocator(name, program));
  if (allocators.empty()) allocators.emplace_back();
  const size_t count = allocators.size();
  Benchmark benchmark{options.command, std::vector<Contender>(count), {}};

  // The recorded runs come first: they show whether each allocator loads, and they warm the caches too.
  const size_t recorded_rounds = std::min(options.runs, kMostRecordedRuns);
  const size_t untimed_rounds = recorded_rounds + options.warmup_runs;
  ProgressBar progress((untimed_rounds + options.runs) * count);
  for (size_t round = 0; round < untimed_rounds + options.runs; round++) {
    for (size_t turn = 0; turn < count; turn++) {
      // Each takes each place in turn, so that none always follows the same one.
      const size_t i = (round + turn) % count;
      progress.begin_step();
      Trial trial(options, allocators[i]);
      if (round < recorded_rounds) {
        add_recorded_run(trial.record(), allocators[i], benchmark.contenders[i], benchmark.remarks);
      } else if (const format::ChildRecord record = trial.time(); round >= untimed_rounds) {
        add_timed_run(record, benchmark.contenders[i]);
      }
    }
  }
  if (options.runs < 2)
    benchmark.remarks.emplace_back("one run cannot tell a difference from noise; raise -r");
  benchmark.remarks = distinct_remarks(benchmark.remarks);
  return benchmark;
}

}  // namespace

void run_benchmark(const BenchOptions& options) {
  if (options.command.empty()) throw Error("no program to run; try: statreport bench -- ./prog");
  try {
    const Benchmark benchmark = measure_benchmark(options);
    write_stdout(options.json ? render_benchmark_json(benchmark)
                              : render_benchmark(benchmark, Terminal::of(STDOUT_FILENO)));
  } catch (const Interrupted& interrupted) {
    die_by(interrupted.signal);
  }
}

}  // namespace libstat
