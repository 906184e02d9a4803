// The arguments and environment that the program started with, and the variable that its children need.
#pragma once

#include <cstdint>
#include <string_view>

namespace libstat::environment {

// These read the first stack, since libc may not have set up `environ` yet.
char** arguments();
char** variables();

// Null if it is not set.
const char* find(char* const* variables, std::string_view name);

// Adds LIBSTAT_RUN to `environ` without calling malloc.
void export_run();

// Children inherit the program's seccomp filters, and must know which calls of the shim's those forbid.
void pass_on_refusals(uint64_t refused_calls);

// How many pointers for_child() needs; 0 if `variables` will do as they are.
size_t room_for_child(char* const* variables);
// A copy of `variables` that leads the child to this run.
char* const* for_child(char* const* variables, char** room);

}  // namespace libstat::environment
