// What leak scans found, and which processes they missed.
#pragma once

#include "reporter/model/describe.h"
#include "reporter/model/stack_index.h"

namespace libstat {

// From the image's latest scan that has a result.
void describe_scan(const Evidence& evidence, const StackIndex& index, Process& process);

// Why the process's figure is missing or may be too low.
std::optional<Note> scan_note(const Process& process, const Image& image);

// For a run in which a scan was asked for. It passes over processes that have such a note already.
void note_unscanned_processes(const Trace& trace, std::vector<Process>& processes);

}  // namespace libstat
