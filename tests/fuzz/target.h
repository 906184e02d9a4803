#pragma once

#include <cstddef>
#include <cstdint>

// libFuzzer's entry point. It aborts on a fault.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
