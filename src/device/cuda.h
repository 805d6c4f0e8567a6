// The CUDA kernels, through the driver's interface.
#pragma once

#include <cstddef>

#include "opscope/device_digest.h"

namespace opscope::device {

// Queues the digests of `jobs` into as many zeroed Sums. Jobs that take the same kernel share launches. A kernel is
// compiled and tested when it is first needed, on a stream of its own; nothing waits for `stream`. If that or a launch
// fails it warns, once for a device, and returns false, and the Sums may then hold anything.
bool launch_cuda_digests(const Job* jobs, std::size_t count, int device, void* stream, void* sums) noexcept;

// Also true if that cannot be told.
bool cuda_is_capturing(void* stream) noexcept;

// As cuThreadExchangeStreamCaptureMode.
int exchange_cuda_capture_mode(int mode) noexcept;

}  // namespace opscope::device
