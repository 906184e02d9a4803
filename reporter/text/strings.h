// A program's names and arguments, which may hold any bytes, made fit to show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libstat {

// Invalid bytes become U+FFFD.
std::string valid_utf8(std::string_view bytes);

// Valid UTF-8 on one line that cannot steer a terminal: controls are spelt out, as \n or \x1b.
std::string printable(std::string_view bytes);

// Printable, with each argument quoted if a shell would need that.
std::string command_text(const std::vector<std::string>& command);

// The same without the program's directory.
std::string short_command_text(std::vector<std::string> command);

// What follows the last slash.
std::string_view base_name(std::string_view path);

// The file name of the first argument, as it is; "?" if there is none.
std::string program_name(const std::vector<std::string>& command);

// A program's name as nofib-analyse can read it.
std::string nofib_name(std::string name);

// The rest take printable text, and count terminal columns.
size_t display_width(std::string_view text);

// Cuts the end off, leaving "...".
std::string shorten(std::string_view text, size_t width);

// For text that holds C++ names. Until it fits, drops template arguments, then parameters, then outer
// namespaces, then the end.
std::string shorten_name(std::string_view text, size_t width);

// Breaks at spaces. Lines after the first start with `indent`, and each ends in a newline.
std::string wrap(std::string_view text, size_t width, std::string_view indent);

}  // namespace libstat
