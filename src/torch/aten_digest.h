// The digest made of ATen ops, for any device.
#pragma once

#include <ATen/core/Tensor.h>

#include "opscope/device_digest.h"

namespace opscope::torch_adapter {

inline constexpr std::int64_t kSumsWords = sizeof(device::Sums) / sizeof(std::int64_t);

// Queues ops that fill `words`, a row of kSumsWords int64 on the job's device. Only the first call for a device
// waits for it. With DigestWay::kNorms, the digest is brief.
void digest_with_aten(const device::Job& job, const at::Tensor& words);

// Whether it sums in double. Many devices have only float, so that is used wherever it holds every number exactly.
bool needs_double(const device::Job& job);

device::Sums sums_from_aten(const std::int64_t* words, bool is_double);

}  // namespace opscope::torch_adapter
