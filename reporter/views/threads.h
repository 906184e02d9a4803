#pragma once

#include "reporter/model/run.h"
#include "reporter/text/table.h"

namespace libstat {

struct ThreadRow {
  const Process* process;
  const Thread* thread;
};

// In start order, process by process.
std::vector<ThreadRow> thread_rows(const Run& run);

Table thread_table(const Run& run, const std::vector<ThreadRow>& threads);

}  // namespace libstat
