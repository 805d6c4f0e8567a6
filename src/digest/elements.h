// A tensor's elements themselves, for the few that are kept whole.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "digest/digest.h"

namespace opscope {

// In row-major order.
std::string dense_bytes(const StridedTensor& tensor);

// Reads numbers.size() numbers from the front of `bytes`. The type must not be complex.
void decode_numbers(DType dtype, std::string_view bytes, std::span<double> numbers);

}  // namespace opscope
