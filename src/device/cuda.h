// The CUDA kernel, through the driver's interface.
#pragma once

#include <cstddef>

#include "opscope/device_digest.h"

namespace opscope::device {

// Queues the digests of `jobs` into as many zeroed Sums, and compiles the kernel first if need be. If that fails it
// warns, once for a device, and returns false.
bool launch_cuda_digests(const Job* jobs, std::size_t count, int device, void* stream, void* sums) noexcept;

// Also true if that cannot be told.
bool cuda_is_capturing(void* stream) noexcept;

// As cuThreadExchangeStreamCaptureMode.
int exchange_cuda_capture_mode(int mode) noexcept;

}  // namespace opscope::device
