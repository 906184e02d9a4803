#pragma once

#include <string>

namespace libstat::test {

// All of these are absolute.
std::string source_path(const std::string& relative);  // under the top of the checkout
std::string build_path(const std::string& relative);
std::string shim_path();
std::string statreport_path();

// What tests/programs/NAME.c or .cpp was built into. "NAME.so" gives its plugin.
std::string program(const std::string& name);

}  // namespace libstat::test
