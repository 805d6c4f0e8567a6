#pragma once

#include <cstdint>

namespace opscope::torch_adapter {

// As OPSCOPE_DEVICE_DIGEST says. With kAten and kNorms, the CPU counts as a device too.
enum class DigestWay : std::uint8_t { kBest, kAten, kNorms, kOff };
DigestWay digest_way();
void read_digest_way();

// These follow from it.
bool host_counts_as_device();
bool may_use_cuda_kernel();

}  // namespace opscope::torch_adapter
