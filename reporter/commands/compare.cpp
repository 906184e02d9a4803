#include "reporter/commands/compare.h"

#include <unistd.h>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/render/comparison.h"

namespace libstat {

void print_comparison(const CompareOptions& options) {
  if (options.sides.size() < 2) throw Error("compare needs two sides or more; see --help");
  const Comparison comparison = compare_suites(Suites(options.sides), options.symbols);
  switch (options.format) {
    case CompareFormat::text:
      return write_stdout(render_comparison_text(comparison, Terminal::of(STDOUT_FILENO)));
    case CompareFormat::markdown:
      return write_stdout(render_comparison_markdown(comparison));
    case CompareFormat::json:
      return write_stdout(render_comparison_json(comparison));
    case CompareFormat::csv:
      // CSV has no place for them.
      for (const std::string& note : comparison.remarks) remark(note);
      return write_stdout(render_comparison_csv(comparison));
  }
}

}  // namespace libstat
