#include "reporter/text/strings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace libstat {
namespace {

constexpr std::string_view kEllipsis = "...";

bool is_word_byte(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_';
}

// The length of the control character that starts valid UTF-8 text, or 0.
size_t control_length(std::string_view text) {
  if (static_cast<unsigned char>(text[0]) < 0x20 || text[0] == 0x7f) return 1;
  if (text >= "\xc2\x80" && text < "\xc2\xa0") return 2;
  // Line separators, and the marks that reverse the direction of what follows.
  const bool reorders =
      (text >= "\xe2\x80\xa8" && text < "\xe2\x80\xaf") || (text >= "\xe2\x81\xa6" && text < "\xe2\x81\xaa");
  return reorders ? 3 : 0;
}

std::string shell_quoted(std::string_view argument) {
  const auto is_plain = [](char byte) {
    return is_word_byte(byte) || (byte & 0x80) != 0 ||
           std::string_view("+,-./:=@%^").find(byte) != std::string_view::npos;
  };
  if (!argument.empty() && std::all_of(argument.begin(), argument.end(), is_plain))
    return std::string(argument);
  std::string text = "'";
  for (const char byte : argument) text += byte == '\'' ? std::string("'\\''") : std::string(1, byte);
  return text + "'";
}

// Replaces what stands between each outermost pair of brackets that follows a name.
std::string collapse_brackets(std::string_view text, char open, char close) {
  std::string kept;
  size_t depth = 0;
  size_t opened_at = 0;
  for (size_t i = 0; i < text.size(); i++) {
    if (depth > 0) {
      if (text[i] == open) depth++;
      if (text[i] != close || --depth > 0) continue;
      const std::string_view inside = text.substr(opened_at + 1, i - opened_at - 1);
      kept += inside.size() > kEllipsis.size() ? kEllipsis : inside;
    } else if (text[i] == open && i > 0 && !kept.ends_with("operator") &&
               (is_word_byte(text[i - 1]) || (open == '(' && text[i - 1] != ' ' && text[i - 1] != ':'))) {
      depth = 1;
      opened_at = i;
    }
    kept += text[i];
  }
  return depth == 0 ? kept : kept.append(text.substr(opened_at + 1));
}

// Turns a::b::C::f into b::C::f. False if no name has a scope to spare.
bool drop_outer_scope(std::string& text) {
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(' ', start), text.size());
    const std::string_view word = std::string_view(text).substr(start, end - start);
    const size_t first = word.find("::");
    if (first != word.rfind("::")) {
      text.erase(start, first + 2);
      return true;
    }
    start = end + 1;
  }
  return false;
}

}  // namespace

std::string printable(std::string_view bytes) {
  const std::string valid = valid_utf8(bytes);
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    const size_t length = control_length(rest);
    if (length == 0) text += rest[0];
    for (const char byte : rest.substr(0, length)) {
      if (byte == '\n' || byte == '\t') {
        text += byte == '\n' ? "\\n" : "\\t";
      } else {
        text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
      }
    }
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string command_text(const std::vector<std::string>& command) {
  std::string text;
  for (const std::string& argument : command) text += (text.empty() ? "" : " ") + shell_quoted(argument);
  return text.empty() ? "?" : printable(text);
}

std::string short_command_text(std::vector<std::string> command) {
  if (!command.empty()) command[0] = program_name(command);
  return command_text(command);
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string program_name(const std::vector<std::string>& command) {
  const std::string_view name = command.empty() ? std::string_view() : base_name(command[0]);
  return std::string(name.empty() ? "?" : name);
}

std::string nofib_name(std::string name) {
  std::replace_if(
      name.begin(), name.end(), [](char byte) { return !is_word_byte(byte) && byte != '-'; }, '_');
  return name;
}

size_t display_width(std::string_view text) {
  // fmt pads by columns, and no text has more columns than bytes.
  return 2 * text.size() - fmt::formatted_size("{:{}}", text, text.size());
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t columns = kEllipsis.size(); end < text.size();) {
    size_t next = end + 1;
    while (next < text.size() && (text[next] & 0xc0) == 0x80) next++;
    columns += display_width(text.substr(end, next - end));
    if (columns > width) break;
    end = next;
  }
  return std::string(text.substr(0, end)).append(kEllipsis.substr(0, width));
}

std::string shorten_name(std::string_view text, size_t width) {
  std::string name(text);
  const auto too_long = [&] { return display_width(name) > width; };
  if (too_long()) name = collapse_brackets(name, '<', '>');
  if (too_long()) name = collapse_brackets(name, '(', ')');
  constexpr int kMostScopes = 32;
  for (int dropped = 0; dropped < kMostScopes && too_long() && drop_outer_scope(name);) dropped++;
  return shorten(name, width);
}

std::string wrap(std::string_view text, size_t width, std::string_view indent) {
  std::string lines;
  size_t columns = 0;
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find(' ', text.find_first_not_of(' ')));
    text.remove_prefix(word.size());
    if (columns > indent.size() && columns + display_width(word) > width) {
      lines.append("\n").append(indent);
      columns = indent.size();
      word.remove_prefix(std::min(word.find_first_not_of(' '), word.size()));
    }
    lines += word;
    columns += display_width(word);
  }
  return lines + "\n";
}

}  // namespace libstat
