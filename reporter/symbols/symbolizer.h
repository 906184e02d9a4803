// Turns recorded addresses into names. Files are opened when first needed and answers are kept, so use one
// Symbolizer for a whole report and ask only for what is shown.
#pragma once

#include <memory>

#include "reporter/model/run.h"
#include "reporter/symbols/frame.h"
#include "reporter/symbols/options.h"

namespace libstat {

// Frames that read the same are one object, so their addresses can serve as keys.
class Symbolizer {
 public:
  static constexpr size_t kMaxDepth = 1024;

  explicit Symbolizer(SymbolOptions options = {});
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  // The code to blame: the innermost frame that is not a wrapper, such as std::vector, xmalloc or
  // std::mutex::lock. Null if no stack was taken. Its text is frame_label(culprit(...)).
  const Frame* culprit(const Stacks& stacks, StackId stack);

  // From the culprit outwards, at most `limit` frames, inlined ones included.
  Stack stack(const Stacks& stacks, StackId stack, size_t limit = kMaxDepth);

  // The frames that `stack` leaves off: from the caller of malloc to the one that the culprit called.
  Stack wrappers(const Stacks& stacks, StackId stack);

  // "cache_mutex" or "shards+0x40". Empty unless the address lies in a named static object.
  std::optional<std::string> data_symbol(const Stacks& stacks, const Address& address);

  // The modules met so far that were missing, rebuilt or blamed without a line, and what to do about it.
  [[nodiscard]] std::vector<Note> notes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace libstat
