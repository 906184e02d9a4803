#include "reporter/render/remarks.h"

#include <fmt/core.h>

#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {

std::string remark_text(std::string_view label, std::string_view message, const Terminal& terminal,
                        std::string_view indent) {
  const std::string head = fmt::format("{}{}:", indent, label);
  const std::string lines =
      wrap(head + " " + printable(message), terminal.width.value_or(SIZE_MAX), fmt::format("{}  ", indent));
  return terminal.paint(Style::yellow, head) + lines.substr(head.size());
}

std::string notes_text(const std::vector<Note>& notes, const Terminal& terminal, std::string_view indent) {
  std::string text;
  for (const Note& note : notes) text += remark_text("Note", note.message, terminal, indent);
  return text;
}

std::string notes_footer(const std::vector<Note>& notes, const Terminal& terminal) {
  return notes.empty() ? "" : "\n" + notes_text(notes, terminal);
}

std::vector<Note> notes_with_symbols(std::vector<Note> notes, const Symbolizer& symbolizer) {
  for (Note& note : symbolizer.notes()) notes.push_back(std::move(note));
  return notes;
}

std::string left_out_text(size_t count, size_t limit) {
  return count > limit
             ? fmt::format("... and {} more: --limit 0 lists them all\n", with_commas(count - limit))
             : "";
}

}  // namespace libstat
