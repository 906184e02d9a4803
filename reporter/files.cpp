#include "reporter/files.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "reporter/error.h"
#include "reporter/text/strings.h"
#include "shim/format/file.h"

namespace libstat {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<std::FILE, CloseFile>;

void write_stream(std::FILE* stream, const std::string& name, std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw_system_error("cannot write " + name);
  }
}

}  // namespace

void throw_system_error(const std::string& path) {
  throw Error(fmt::format("{}: {}", path, std::strerror(errno)));
}

Descriptor open_file(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC));
  if (file.get() < 0) throw_system_error(path);
  return file;
}

std::string read_file(const std::string& path) {
  const OpenFile file(std::fopen(path.c_str(), "rbe"));
  if (!file) throw_system_error(path);
  std::string contents;
  char chunk[1 << 16];
  while (const size_t count = std::fread(chunk, 1, sizeof chunk, file.get())) {
    if (contents.size() >= kMaxInputBytes) throw Error(path + ": larger than the 4 GiB that can be read");
    contents.append(chunk, count);
  }
  if (std::ferror(file.get()) != 0) throw_system_error(path);
  return contents;
}

bool starts_as_trace(std::string_view bytes) {
  return bytes.starts_with({reinterpret_cast<const char*>(&format::kTraceMagic), sizeof format::kTraceMagic});
}

bool is_trace_file(const std::string& path) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path, missing)) return false;
  const OpenFile file(std::fopen(path.c_str(), "rbe"));
  char start[sizeof format::kTraceMagic];
  return file && starts_as_trace({start, std::fread(start, 1, sizeof start, file.get())});
}

void require_not_trace(const std::string& path) {
  if (is_trace_file(path)) throw Error(path + ": is a trace, and would be lost; name another output file");
}

void write_file(const std::string& path, std::string_view contents) {
  if (path == "-") return write_stdout(contents);
  require_not_trace(path);
  OpenFile file(std::fopen(path.c_str(), "wbe"));
  if (!file) throw_system_error("cannot write " + path);
  write_stream(file.get(), path, contents);
  if (std::fclose(file.release()) != 0) throw_system_error("cannot write " + path);
}

void write_stdout(std::string_view text) {
  write_stream(stdout, "standard output", text);
}

void write_stderr(std::string_view text) {
  write_stream(stderr, "standard error", text);
}

void remark(const std::string& message) {
  std::fprintf(stderr, "statreport: %s\n", printable(message).c_str());
}

}  // namespace libstat
