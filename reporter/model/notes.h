// What could not be seen or was dropped, and what to do about it.
#pragma once

#include "reporter/model/lifetime.h"

namespace libstat {

// "cc1plus (pid 4121)".
std::string process_name(const Process& process);

// `image` is null for a process that was not recorded.
std::vector<Note> process_notes(const Process& process, const Image* image);

// For the entry that stands for folded processes. `image` has their flags and losses.
std::vector<Note> folded_notes(const Process& folded, const Image& image, uint64_t unrecorded_count);

// If enough of a tree's peak RSS is of forks whose shared pages may count twice.
std::optional<Note> sharing_note(const Observed& peak_bytes, Number unmeasured_bytes);

// What is wrong with the file itself.
std::vector<Note> trace_notes(const Trace& trace);

// For a trace in which no process is known.
std::string why_no_process(const Trace& trace);

// Appends the notes of the run's processes, one for each code.
void gather_notes(Run& run);

}  // namespace libstat
