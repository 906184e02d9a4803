// The options of `statreport sites`.
#include <memory>

#include "reporter/commands/shared_options.h"
#include "reporter/views/sites.h"

namespace libstat {
namespace {

constexpr size_t kDefaultSiteCount = 20;

struct SitesOptions {
  Measure measure = Measure::peak;
  std::optional<Grouping> grouping;
  size_t caller_count = 2;
};

void add_sites_options(CLI::App& command, SitesOptions& options) {
  add_choice(command, "--by,--sort", options.measure, measure_choices<Measure>(),
             "What to rank by (default: peak)");
  add_choice(command, "--group", options.grouping,
             {{"stack", Grouping::stack},
              {"line", Grouping::line},
              {"function", Grouping::function},
              {"file", Grouping::file},
              {"module", Grouping::module}},
             "What makes one site (default: line; with --json, stack)");
  command.add_option("--callers", options.caller_count, "Callers to show below each site (default: 2)")
      ->type_name("COUNT")
      ->check(CLI::Range(size_t{0}, Symbolizer::kMaxDepth).description(""));
}

}  // namespace

View sites_view() {
  const auto options = std::make_shared<SitesOptions>();
  // A reader wants each line once; a script can group whole stacks in any way.
  const auto text = [options](const ViewRequest& request) {
    return render_sites(request, {options->measure, options->grouping.value_or(Grouping::line)},
                        options->caller_count);
  };
  const auto json = [options](const ViewRequest& request, JsonWriter& writer) {
    write_sites_json(request, {options->measure, options->grouping.value_or(Grouping::stack)}, writer);
  };
  return {.name = "sites",
          .description = "Rank the code that allocated",
          .examples =
              "  statreport sites trace.bin                  Who held the memory at the peak\n"
              "  statreport sites --by end trace.bin         What was never freed\n"
              "  statreport sites --by calls --group function --skip 'pool_*' trace.bin",
          .text = text,
          .json = json,
          .schema = sites_schema,
          .default_row_count = kDefaultSiteCount,
          .add_options = [options](CLI::App& command) { add_sites_options(command, *options); }};
}

}  // namespace libstat
