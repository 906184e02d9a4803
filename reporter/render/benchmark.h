#pragma once

#include <string>

#include "reporter/compare/benchmark.h"
#include "reporter/text/terminal.h"

namespace libstat {

std::string render_benchmark(const Benchmark& benchmark, const Terminal& terminal);
std::string render_benchmark_json(const Benchmark& benchmark);

}  // namespace libstat
