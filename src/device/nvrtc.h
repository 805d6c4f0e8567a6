#pragma once

#include <string>

#include "device/plan.h"

namespace opscope::device {

const char* kernel_source();

// A kernel as a cubin for a compute capability such as 90, by the NVRTC that comes with torch. Needs no GPU.
// Throws Error.
std::string compile_kernel(int capability, Kernel kernel);

}  // namespace opscope::device
