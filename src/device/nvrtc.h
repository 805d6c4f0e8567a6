#pragma once

#include <string>

namespace opscope::device {

extern const char* const kKernelSource;

// The kernel as a cubin for a compute capability such as 90, by the NVRTC that comes with torch. Needs no GPU.
// Throws Error.
std::string compile_kernel(int capability);

}  // namespace opscope::device
