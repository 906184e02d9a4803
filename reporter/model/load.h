#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "reporter/model/run.h"

namespace libstat {

// --pid (every image of that pid) and --process (one image). Empty selects the whole run.
struct Selection {
  std::optional<int32_t> pid;
  std::optional<uint32_t> process_id;
};

// Reads a trace, finished or not. The Run holds the selected processes alone, and its figures cover just
// those. Throws Error if nothing sound can be had from the trace, or if nothing is selected.
Run load_run(const std::string& path, const Selection& selection = {});

// The same from memory, which must be aligned as malloc aligns it. `path` only names it.
Run load_run(std::span<const std::byte> trace, const std::string& path, const Selection& selection = {});

}  // namespace libstat
