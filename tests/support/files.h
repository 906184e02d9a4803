#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libstat::test {

// A new, empty directory that is removed with all it holds.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  // The names directly inside it, sorted.
  std::vector<std::string> names() const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view content);

std::vector<std::string> lines_of(const std::string& text);
bool contains(std::string_view text, std::string_view part);

}  // namespace libstat::test
