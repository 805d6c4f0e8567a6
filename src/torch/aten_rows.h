// Row sketches made of ATen ops, for any device. There is no matrix product, which TF32 would round.
#pragma once

#include <ATen/core/Tensor.h>

#include "opscope/device_rows.h"

namespace opscope::torch_adapter {

// For one stream, since no other may read its signs without waiting.
class RowSketcher {
 public:
  // Queues the ops, and returns their result: job.rows by kRowSums floats.
  at::Tensor sketch(const device::RowJob& job, c10::Device place);

 private:
  at::Tensor signs_for(std::int64_t first_column, std::int64_t count, c10::Device place);

  at::Tensor first_signs_;
};

}  // namespace opscope::torch_adapter
