// Any bytes must give an Error, or a run that keeps the model's promises and can be rendered.
#include "tests/fuzz/target.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "reporter/error.h"
#include "reporter/model/load.h"
#include "reporter/render/summary.h"
#include "reporter/views/view.h"

namespace libstat::fuzz {
namespace {

void require_promise(bool kept, std::string_view promise) {
  if (kept) return;
  std::fprintf(stderr, "broken promise: %.*s\n", static_cast<int>(promise.size()), promise.data());
  std::abort();
}

void require_sum(const Figures& figures, Figure total, std::initializer_list<Figure> parts) {
  Number rest = figures[total].value_or(0);
  for (const Figure part : parts) rest -= figures[part].value_or(0);
  require_promise(std::abs(rest) <= 1e-6L * (1 + figures[total].value_or(0)), info(total).key);
}

void require_sound_account(const Account& account) {
  using enum Figure;
  const Figures& figures = account.figures;
  for (const FigureInfo& figure : kFigures) {
    const Number value = figures[figure.figure].value_or(0);
    require_promise(std::isfinite(value) && (value >= 0 || figure.figure == breakdown_other_bytes),
                    figure.key);
    require_promise(figure.unit != Unit::ratio || value <= 1, figure.key);
  }
  require_sum(
      figures, total_cpu_seconds,
      {init_cpu_seconds, mutator_cpu_seconds, allocator_cpu_seconds, profiler_cpu_seconds, exit_cpu_seconds});
  require_sum(figures, total_wall_seconds,
              {init_wall_seconds, mutator_wall_seconds, allocator_wall_seconds, profiler_wall_seconds,
               exit_wall_seconds});
  require_promise(!account.timeline.empty(), "a timeline has a point");
  for (size_t i = 1; i < account.timeline.size(); i++) {
    const TimelinePoint& before = account.timeline[i - 1];
    const TimelinePoint& point = account.timeline[i];
    require_promise(before.seconds <= point.seconds && before.allocated_bytes <= point.allocated_bytes &&
                        before.cpu_seconds <= point.cpu_seconds,
                    "a timeline's totals never fall");
  }
}

void render_everything(const Run& run) {
  const Terminal terminal{80, true};
  Symbolizer symbolizer;
  render_summary(run, symbolizer, terminal);
  for (const View& view : all_views()) {
    try {
      view.text({run, symbolizer, kDefaultRowCount, terminal});
    } catch (const Error&) {
      continue;  // one view may refuse a run that the others can show
    }
  }
}

}  // namespace
}  // namespace libstat::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace libstat;
  const std::span input = std::as_bytes(std::span(data, size));
  std::vector<std::byte> trace(input.begin(), input.end());
  // With no boot id and no module paths, the result depends on nothing else on this machine.
  constexpr size_t kBootId = offsetof(format::FileHeader, boot_id);
  if (size > kBootId) trace[kBootId] = {};
  try {
    Run run = load_run(trace, "input");
    fuzz::require_sound_account(run);
    for (Process& process : run.processes) {
      fuzz::require_sound_account(process);
      for (Module& module : process.stacks.modules) module = {};
    }
    fuzz::render_everything(run);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
