#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/TensorImpl.h>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// The result points into the tensor. Its slot, item and access are left to the caller.
adapter::Tensor describe_tensor(const c10::TensorImpl& tensor);

// Undefined unless the tensor is sparse. Its description points into them, and an op may replace them.
at::Tensor sparse_values(const c10::TensorImpl& tensor);

// Whether an op given this tensor will unwrap it and run other ops on what is inside.
bool is_wrapper(const c10::TensorImpl& tensor);

// These strings last for good.
const char* dtype_name(c10::ScalarType type);
const char* device_name(c10::Device device);

}  // namespace opscope::torch_adapter
