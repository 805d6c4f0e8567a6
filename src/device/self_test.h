// What a kernel must get right on a device before it is trusted there.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "device/plan.h"
#include "digest/digest.h"

namespace opscope::device {

class SelfTest {
 public:
  static constexpr std::size_t kTensors = 3;
  static constexpr std::size_t kSampleBytes = kTensors * 3 * std::size_t{kTileBytes};

  explicit SelfTest(Kernel kernel);

  // The tensors' memory.
  const void* sample() const { return sample_.data(); }

  // For a copy of the sample at a multiple of 16 bytes.
  std::vector<Plan> plans(const void* copy) const;

  // Whether the results are those of the host's own digest.
  bool accepts(std::span<const Sums, kTensors> results) const;

 private:
  struct Tensor {
    DType dtype;
    std::size_t first_byte;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;

    StridedTensor in(const void* sample) const;
  };

  Kernel kernel_;
  std::vector<unsigned char> sample_;
  std::vector<Tensor> tensors_;
};

}  // namespace opscope::device
