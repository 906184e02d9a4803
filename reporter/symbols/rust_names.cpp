#include "reporter/symbols/rust_names.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

namespace libstat {
namespace {

constexpr std::pair<std::string_view, std::string_view> kRustEscapes[] = {
    {"..", "::"},  {"$C$", ","},  {"$SP$", "@"}, {"$BP$", "*"}, {"$RF$", "&"},
    {"$LT$", "<"}, {"$GT$", ">"}, {"$LP$", "("}, {"$RP$", ")"}};

constexpr std::string_view kRustLibraryCrates[] = {"std", "core", "alloc", "hashbrown", "__rustc"};

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<uint32_t> consume_number(std::string_view& text, int base) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

std::string utf8_of(uint32_t letter) {
  if (letter < 0x80) return {static_cast<char>(letter)};
  const int trailing = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
  std::string bytes{static_cast<char>(0xff80 >> trailing | letter >> (6 * trailing))};
  for (int i = trailing - 1; i >= 0; i--) bytes += static_cast<char>(0x80 | (letter >> (6 * i) & 0x3f));
  return bytes;
}

// The text of the escape or plain byte at the start of `name`.
std::string consume_letter(std::string_view& name) {
  for (const auto& [escape, text] : kRustEscapes) {
    if (consume(name, escape)) return std::string(text);
  }
  if (std::string_view rest = name; consume(rest, "$u")) {
    if (const auto letter = consume_number(rest, 16); letter && consume(rest, "$")) {
      name = rest;
      return utf8_of(*letter);
    }
  }
  std::string byte(name.substr(0, 1));
  name.remove_prefix(1);
  return byte;
}

bool is_library_crate(std::string_view crate) {
  return std::ranges::find(kRustLibraryCrates, crate) != std::end(kRustLibraryCrates);
}

// A v0 path is written from the outside in, and its first crate is the one with the function or its impl.
// Empty for a trait's default method, whose path starts with a type.
std::optional<std::string_view> defining_crate(std::string_view path) {
  const auto skip_disambiguator = [&] {
    if (consume(path, "s")) path.remove_prefix(std::min(path.find('_') + 1, path.size()));
  };
  while (!consume(path, "C")) {
    if (consume(path, "N")) {
      path.remove_prefix(std::min<size_t>(1, path.size()));  // the namespace
    } else if (consume(path, "M") || consume(path, "X")) {
      skip_disambiguator();
    } else if (!consume(path, "I")) {
      return std::nullopt;
    }
  }
  skip_disambiguator();
  const uint32_t size = consume_number(path, 10).value_or(0);
  consume(path, "_");
  return path.substr(0, size);
}

// A type that has no path, such as "u16", "[T]" or "&str", belongs to the library.
bool is_library_path(std::string_view path) {
  while (consume(path, "&") || consume(path, "*") || consume(path, "mut ") || consume(path, "const ") ||
         consume(path, "dyn ")) {
  }
  const size_t end = std::min(path.find_first_of(":<>[( "), path.size());
  return !path.substr(end).starts_with("::") || is_library_crate(path.substr(0, end));
}

// In "<Type as Trait>::method", the text from "Trait" on. Empty if the name has no trait.
std::string_view trait_in(std::string_view name) {
  for (int depth = 0; !name.empty();) {
    if (depth == 1 && consume(name, " as ")) return name;
    if (consume(name, "->") || consume(name, ".>")) continue;
    depth += static_cast<int>(name[0] == '<') - static_cast<int>(name[0] == '>');
    if (depth == 0) break;
    name.remove_prefix(1);
  }
  return {};
}

}  // namespace

std::string decode_rust_escapes(std::string_view name) {
  std::string decoded;
  while (!name.empty()) decoded += consume_letter(name);
  return decoded;
}

bool is_rust_library(std::string_view symbol, std::string_view name) {
  if (consume(symbol, "_R")) {
    if (const auto crate = defining_crate(symbol)) return is_library_crate(*crate);
    return !trait_in(name).empty() && is_library_path(trait_in(name));
  }
  // A legacy name starts with its crate, unless its impl stands beside the type or the trait.
  if (!name.starts_with('<')) return is_library_crate(name.substr(0, name.find("::")));
  return is_library_path(name.substr(1)) && is_library_path(trait_in(name));
}

}  // namespace libstat
