#include <nlohmann/json.hpp>

#include "reporter/render/run_json.h"
#include "reporter/views/view.h"

namespace libstat {

View processes_view();
View threads_view();
View locks_view();
View stuck_view();
View memory_view();
View sizes_view();
View timeline_view();
View sites_view();
View leaks_view();

std::vector<View> all_views() {
  return {
      processes_view(), threads_view(),  locks_view(), stuck_view(), memory_view(),
      sizes_view(),     timeline_view(), sites_view(), leaks_view(),
  };
}

std::string render_json_schema() {
  Json schema = run_schema();
  for (const View& view : all_views()) {
    Json& definition = schema["definitions"][view.name] = {{"title", "statreport " + view.name + " --json"}};
    definition.update(view.schema());
  }
  return json_text(schema);
}

}  // namespace libstat
