// The options of `statreport sites`.
#include <memory>

#include "reporter/commands/shared_options.h"
#include "reporter/text/strings.h"
#include "reporter/views/sites.h"

namespace libstat {
namespace {

constexpr size_t kDefaultSiteCount = 20;

struct SitesOptions {
  std::optional<Measure> measure;
  std::optional<Grouping> grouping;
  SiteScope scope;
  std::optional<When> to;
  size_t caller_count = kDefaultCallerCount;

  [[nodiscard]] SiteQuery query(Grouping usual_grouping) const {
    SiteQuery query{.grouping = grouping.value_or(usual_grouping), .scope = scope};
    const bool has_span = scope.from || to;
    query.measure = measure.value_or(has_span ? Measure::growth : scope.at ? Measure::live : Measure::peak);
    if (has_span || query.measure == Measure::growth) {
      query.scope.from = scope.from.value_or(When{});
      query.scope.at = to.value_or(scope.at.value_or(When{When::Kind::end}));
    }
    return query;
  }
};

CLI::Option* add_when(CLI::App& command, const std::string& flag, std::optional<When>& when,
                      const std::string& description) {
  const auto parse = [flag, &when](const std::string& text) {
    if (!(when = parse_when(text)))
      throw CLI::ValidationError(flag,
                                 printable(text) + " is not peak, end, or a time such as 2.5s, 90m or 3h");
  };
  return command.add_option_function<std::string>(flag, parse, description)->type_name("WHEN");
}

void add_sites_options(CLI::App& command, SitesOptions& options) {
  auto measures = measure_choices<std::optional<Measure>>();
  measures.emplace_back(info(Measure::growth).name, Measure::growth);
  add_choice(command, "--by,--sort", options.measure, measures, "What to rank by (default: peak)");
  CLI::Option* at = add_when(command, "--at", options.scope.at,
                             "Who held the heap then: peak, end, or a time such as 2.5s, 90m or 3h");
  add_when(command, "--from", options.scope.from, "Growth since then (default: the start)")->excludes(at);
  add_when(command, "--to", options.to, "Growth until then (default: end)")->excludes(at);
  command
      .add_option("--thread", options.scope.thread,
                  "Only what these threads allocated; * in a name is any text")
      ->type_name("NAME|TID");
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
    return render_sites(request, options->query(Grouping::line), options->caller_count);
  };
  const auto json = [options](const ViewRequest& request, JsonWriter& writer) {
    write_sites_json(request, options->query(Grouping::stack), writer);
  };
  return {.name = "sites",
          .description = "Rank the code that allocated",
          .examples =
              "  statreport sites trace.bin                  Who held the memory at the peak\n"
              "  statreport sites --by end trace.bin         What was never freed\n"
              "  statreport sites --at 90m trace.bin         Who held it an hour and a half in\n"
              "  statreport sites --by growth --from 10m --thread 'worker-*' trace.bin\n"
              "  statreport sites --by calls --group function --skip 'pool_*' trace.bin",
          .text = text,
          .json = json,
          .schema = sites_schema,
          .default_row_count = kDefaultSiteCount,
          .add_options = [options](CLI::App& command) { add_sites_options(command, *options); }};
}

}  // namespace libstat
