// Turns recorded addresses into names. Files are opened when first needed and answers are kept, so use one
// Symbolizer for a whole report and ask only for what is shown.
#pragma once

#include <memory>
#include <span>

#include "reporter/model/run.h"
#include "reporter/symbols/frame.h"

namespace libstat {

struct SymbolOptions {
  std::string sysroot;                  // holds the recording machine's files
  std::vector<std::string> debug_dirs;  // searched before /usr/lib/debug
  bool debuginfod = false;              // ask the servers in DEBUGINFOD_URLS
  std::vector<std::string> skip;        // shell patterns for more wrappers, by function or module name
  bool skip_known_wrappers = true;
};

class Symbolizer {
 public:
  explicit Symbolizer(SymbolOptions options = {});
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  // The frames of one return address, innermost first: any inlined ones, then their function.
  std::span<const Frame> frames(const Stacks& stacks, const Address& return_address);

  // The code to blame: the innermost frame that is not a wrapper, such as std::vector, xmalloc or
  // std::mutex::lock. Null if no stack was taken. Its text is frame_label(culprit(...)).
  const Frame* culprit(const Stacks& stacks, StackId stack);

  // From the culprit outwards, at most `limit` frames.
  Stack stack(const Stacks& stacks, StackId stack, size_t limit = SIZE_MAX);

  // "cache_mutex" or "shards+0x40". Empty unless the address lies in a named static object.
  std::optional<std::string> data_symbol(const Stacks& stacks, const Address& address);

  // The modules met so far that were missing or rebuilt, and what to do about it.
  [[nodiscard]] std::vector<Note> notes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace libstat
