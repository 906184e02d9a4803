// What this process sees of its children, and of the image that replaces it.
#pragma once

#include <sys/resource.h>

#include <span>

#include "shim/format/file.h"

namespace libstat::children {

// Joins `arguments` as far as they fit, or takes the name alone under LIBSTAT_ARGS=0. Returns the bytes
// that all would need.
size_t copy_command(const char* const* arguments, std::span<char> out);

// Null if there is no room, or nothing is being recorded.
format::ChildRecord* note_start(format::ChildEvent event, int32_t pid, uint64_t start_ns,
                                const char* const* arguments);
void note_end(format::ChildRecord* record, int wait_status);
void note_reaped(int32_t pid, uint64_t start_ns, int wait_status, const rusage* usage);
// A wait may come long after the death that a signal caused.
void note_signal(int32_t pid, int signal);

// Around an exec, which returns only if it fails.
format::ChildRecord* note_exec(const char* const* arguments);
void withdraw(format::ChildRecord* record);

}  // namespace libstat::children
