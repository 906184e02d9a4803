#include "reporter/render/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace libstat {
namespace {

constexpr int kJsonIndent = 2;

Json& place_of(std::string_view key, Json& object) {
  const size_t dot = key.find('.');
  Json& member = object[std::string(key.substr(0, dot))];
  return dot == std::string_view::npos ? member : place_of(key.substr(dot + 1), member);
}

}  // namespace

Json figure_json(Unit unit, const std::optional<Number>& value) {
  if (!value) return nullptr;
  const bool fits_integer = std::abs(*value) < static_cast<Number>(INT64_MAX);
  if ((unit == Unit::bytes || unit == Unit::count) && fits_integer) return std::llround(*value);
  return static_cast<double>(*value);
}

Json figures_json(const Figures& figures) {
  return FiguresJson(Json::object(), Json::object()).fill(figures);
}

Json notes_json(const std::vector<Note>& notes) {
  Json list = Json::array();
  for (const Note& note : notes)
    list.push_back({{"code", note.code}, {"message", note.message}, {"partial", note.partial}});
  return list;
}

Json finding_json(const std::optional<Finding>& finding) {
  return finding ? Json{{"code", finding->code}, {"message", finding->message}} : Json();
}

Json frame_json(const Frame& frame) {
  return {{"function", frame_name(frame)},
          {"file", or_null(frame.file)},
          {"line", or_null(frame.line)},
          {"module", or_null(frame.module)},
          {"inlined", frame.inlined}};
}

Json stack_json(const Stack& stack) {
  Json frames = Json::array();
  for (const Frame* frame : stack) frames.push_back(frame_json(*frame));
  return frames;
}

Json remarks_json(const Account& account) {
  return {{"notes", notes_json(account.notes)},
          {"verdict", finding_json(account.verdict)},
          {"advice", finding_json(account.advice)}};
}

Json account_json(const Account& account) {
  Json json = figures_json(account.figures);
  json.update(remarks_json(account));
  return json;
}

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_text(const Json& json) {
  return json.dump(kJsonIndent, ' ', false, Json::error_handler_t::replace) + "\n";
}

void JsonWriter::add_members(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    start_member(key);
    for (const char byte : value.dump(kJsonIndent, ' ', false, Json::error_handler_t::replace)) {
      text_ += byte;
      if (byte == '\n') text_.append(kJsonIndent, ' ');
    }
  }
}

void JsonWriter::start_list(const std::string& key) {
  start_member(key);
  text_ += '[';
  item_count_ = 0;
}

void JsonWriter::add_item(const Json& item) {
  text_.append(item_count_ > 0U ? ",\n    " : "\n    ").append(json_line(item));
  item_count_ = item_count_.value_or(0) + 1;
}

std::string JsonWriter::finish() && {
  end_list();
  text_ += "\n}\n";
  return std::move(text_);
}

void JsonWriter::start_member(const std::string& key) {
  end_list();
  text_.append(std::exchange(has_member_, true) ? ",\n  " : "\n  ").append(json_line(key)).append(": ");
}

void JsonWriter::end_list() {
  if (item_count_) text_ += item_count_ > 0U ? "\n  ]" : "]";
  item_count_.reset();
}

FiguresJson::FiguresJson(const Json& head, const Json& tail, bool (*is_wanted)(const FigureInfo&))
    : json_(std::make_unique<Json>(head)) {
  for (const FigureInfo& figure : kFigures) {
    if (is_wanted != nullptr && !is_wanted(figure)) continue;
    place_of(figure.key, *json_);
    slots_.emplace_back(&figure, nullptr);
  }
  json_->update(tail);
  // Adding a key moves the other members, so their addresses are taken last.
  for (auto& [figure, slot] : slots_) slot = &place_of(figure->key, *json_);
}

FiguresJson::~FiguresJson() = default;

Json& FiguresJson::fill(const Figures& figures) {
  for (const auto& [figure, slot] : slots_) *slot = figure_json(figure->unit, figures[figure->figure]);
  return *json_;
}

}  // namespace libstat
