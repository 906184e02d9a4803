// The parts that all JSON output shares. Include <nlohmann/json.hpp> only where a Json is read or built.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "reporter/model/run.h"
#include "reporter/symbols/frame.h"
#include "reporter/version.h"

namespace libstat {

using Json = nlohmann::ordered_json;

// `J` is a parameter so that this header needs only Json's declaration.
template <class T, class J = Json>
J or_null(const std::optional<T>& value) {
  return value ? J(*value) : J();
}

// Null if it was not observed; an integer for bytes and counts.
Json figure_json(Unit unit, const std::optional<Number>& value);

// Every figure, nested by its key.
Json figures_json(const Figures& figures);

// Each is {"code", "message", "partial"}.
Json notes_json(const std::vector<Note>& notes);

// {"code", "message"}, or null.
Json finding_json(const std::optional<Finding>& finding);

// {"function", "file", "line", "module", "inlined"}. An unknown function is "module+offset".
Json frame_json(const Frame& frame);
Json stack_json(const Stack& stack);

// {"notes", "verdict", "advice"}.
Json remarks_json(const Account& account);

// The figures and the remarks.
Json account_json(const Account& account);

// On one line, with invalid UTF-8 replaced.
std::string json_line(const Json& json);

// Indented, with invalid UTF-8 replaced and a final newline.
std::string json_text(const Json& json);

// Writes an object member by member, and a long list item by item. As one Json value, a document of thousands
// of processes or stacks would take many times the memory of its text.
class JsonWriter {
 public:
  // Adds every member of the object.
  void add_members(const Json& object);
  // Starts a member that is a list. It ends at the next member.
  void start_list(const std::string& key);
  // Each item takes one line.
  void add_item(const Json& item);
  std::string finish() &&;

 private:
  void start_member(const std::string& key);
  void end_list();

  std::string text_ = "{";
  bool has_member_ = false;
  std::optional<size_t> item_count_;  // set while a list is open
};

// The figures of one process or thread after another. Filling in the same object again is several times as
// fast as building a new one.
class FiguresJson {
 public:
  // The object has the keys of `head`, the wanted figures, and then the keys of `tail`.
  FiguresJson(const Json& head, const Json& tail, bool (*is_wanted)(const FigureInfo&) = nullptr);
  ~FiguresJson();

  // The caller may set the result's members. It must add none, since that would move the figures.
  Json& fill(const Figures& figures);

 private:
  std::unique_ptr<Json> json_;
  std::vector<std::pair<const FigureInfo*, Json*>> slots_;
};

}  // namespace libstat
