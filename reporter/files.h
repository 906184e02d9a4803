// Whole files in and out. Every failure is an Error that names the file and the cause.
#pragma once

#include <string>
#include <string_view>

#include "reporter/descriptor.h"

namespace libstat {

inline constexpr size_t kMaxInputBytes = size_t{4} << 30;

// Throws "PATH: <what errno says>".
[[noreturn]] void throw_system_error(const std::string& path);

// It is closed on exec.
Descriptor open_file(const std::string& path, int flags);

// Pipes are read to their end. Input over kMaxInputBytes is refused.
std::string read_file(const std::string& path);

bool starts_as_trace(std::string_view bytes);

// Whether `path` is a regular file that starts as a trace does.
bool is_trace_file(const std::string& path);

// Throws if writing `path` would destroy a trace.
void require_not_trace(const std::string& path);

// Replaces what the file held, unless that is a trace. The path "-" is standard output.
void write_file(const std::string& path, std::string_view contents);

void write_stdout(std::string_view text);
void write_stderr(std::string_view text);

// One line on stderr, if that can be written.
void remark(const std::string& message);

}  // namespace libstat
