// The CUDA kernel, through the driver's interface.
#pragma once

#include "opscope/device_digest.h"

namespace opscope::device {

// Queues the kernel, and compiles it first if need be. If that fails it warns, once for a device, and returns false.
bool launch_cuda_digest(const Job* job, int device, void* stream, void* sums) noexcept;

// Also true if that cannot be told.
bool cuda_is_capturing(void* stream) noexcept;

// As cuThreadExchangeStreamCaptureMode.
int exchange_cuda_capture_mode(int mode) noexcept;

}  // namespace opscope::device
