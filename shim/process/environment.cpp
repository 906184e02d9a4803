#include "shim/process/environment.h"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "shim/format/placement.h"
#include "shim/platform/elf.h"
#include "shim/platform/kernel.h"
#include "shim/platform/libc.h"
#include "shim/platform/pages.h"
#include "shim/trace/file.h"

namespace libstat::environment {
namespace {

// The copy goes on the caller's stack.
constexpr size_t kMaxChildVariables = 2048;

bool has_refusals;
const char* first_output;

size_t count_of(char* const* list) {
  size_t count = 0;
  while (list != nullptr && list[count] != nullptr) count++;
  return count;
}

const char* value_if_named(const char* entry, std::string_view name) {
  const bool named =
      entry[0] == name[0] && std::strncmp(entry, name.data(), name.size()) == 0 && entry[name.size()] == '=';
  return named ? entry + name.size() + 1 : nullptr;
}

void replace_variable(char** variables, std::string_view name, char* assignment) {
  for (; variables != nullptr && *variables != nullptr; variables++) {
    if (value_if_named(*variables, name) != nullptr) *variables = assignment;
  }
}

char** copy_with(char* const* variables, char* assignment, char** out) {
  for (size_t i = 0, count = count_of(variables); i < count; i++) {
    if (value_if_named(variables[i], format::kRunVariable) == nullptr) *out++ = variables[i];
  }
  *out++ = assignment;
  *out++ = nullptr;
  return out;
}

// A child in another directory would not find the shim by a relative path, and its loader would complain.
void make_preload_absolute(char** variables) {
  const std::string_view shim = LoadedObject::shim().path();
  const char* preload = find(variables, "LD_PRELOAD");
  if (shim.starts_with('/') || shim.find('/') == std::string_view::npos || preload == nullptr) return;
  size_t at = 0;
  const std::string_view list = preload;
  while ((at = list.find(shim, at)) != std::string_view::npos && at > 0 && list[at - 1] != ':' &&
         list[at - 1] != ' ')
    at++;
  LIBSTAT_BUFFER static constinit format::Path directory;
  LIBSTAT_BUFFER static constinit format::Path assignment;
  if (at == std::string_view::npos ||
      Kernel::call(SYS_getcwd, directory.data(), format::Path::capacity()) <= 0)
    return;
  assignment << "LD_PRELOAD=" << std::string_view(preload, at) << directory.c_str() << "/" << preload + at;
  // The list has no way to quote its separators.
  if (assignment.overflowed() || std::strpbrk(directory.c_str(), ": ") != nullptr) return;
  replace_variable(variables, "LD_PRELOAD", assignment.data());
}

}  // namespace

char** arguments() {
  return libc::initial_arguments();
}

char** variables() {
  return environ != nullptr ? environ : arguments() + count_of(arguments()) + 1;
}

const char* find(char* const* variables, std::string_view name) {
  for (; variables != nullptr && *variables != nullptr; variables++) {
    if (const char* value = value_if_named(*variables, name); value != nullptr) return value;
  }
  return nullptr;
}

void export_run() {
  first_output = find(environ, "LIBSTAT_OUTPUT");
  const char* run = find(environ, format::kRunVariable);
  if (run != nullptr && *run != '\0') return;
  // Some programs find the auxiliary vector by walking past the end of `environ`, so it moves too.
  const size_t count = count_of(environ);
  const auto* vector = reinterpret_cast<const Elf64_auxv_t*>(environ + count + 1);
  size_t vector_size = 0;
  if (environ == arguments() + count_of(arguments()) + 1 && vector->a_type != AT_NULL) {
    while (vector[vector_size++].a_type != AT_NULL) {
    }
  }
  const size_t list_bytes = (count + 2) * sizeof(char*) + (vector_size + 1) * sizeof *vector;
  const std::string_view assignment = trace::run_assignment();
  // It is the program's from here on, and a leak scan must search it.
  auto* copy = static_cast<char**>(
      map_unlocked(0, list_bytes + assignment.size() + 1, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  if (copy == nullptr) return;
  // A copy, since a program may write over its environment to set its title.
  char* text = reinterpret_cast<char*>(copy) + list_bytes;
  std::ranges::copy(assignment, text);
  std::memcpy(copy_with(environ, text, copy), vector, vector_size * sizeof *vector);
  make_preload_absolute(copy);
  environ = copy;
}

void pass_on_refusals(uint64_t refused_calls) {
  trace::set_refused_calls(refused_calls);
  has_refusals = true;
  // For system and popen, which take `environ` as it is.
  LIBSTAT_BUFFER static constinit trace::Assignment exported;
  exported.clear() << trace::run_assignment();
  replace_variable(environ, format::kRunVariable, exported.data());
}

size_t room_for_child(char* const* variables) {
  const size_t count = count_of(variables);
  if (find(variables, "LD_PRELOAD") == nullptr || count > kMaxChildVariables) return 0;
  // A child that is given an output of its own is meant to start a run of its own.
  const char* output = find(variables, "LIBSTAT_OUTPUT");
  const bool has_own_run =
      find(variables, format::kRunVariable) != nullptr ||
      (output != nullptr && (first_output == nullptr || std::strcmp(output, first_output) != 0));
  return has_refusals || !has_own_run ? count + 2 : 0;
}

char* const* for_child(char* const* variables, char** room) {
  copy_with(variables, trace::run_assignment(), room);
  return room;
}

}  // namespace libstat::environment
