#pragma once

#include <string>

namespace opscope::device {

const char* kernel_source();

// The kernel as a cubin for a compute capability such as 90, by the NVRTC that comes with torch. Needs no GPU.
// Throws Error.
std::string compile_kernel(int capability);

}  // namespace opscope::device
