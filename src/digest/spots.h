// Where in a tensor its NaNs, Infs or outliers lie.
#pragma once

#include <vector>

#include "digest/digest.h"

namespace opscope {

// For each axis, whether each index along it has one.
using AxisFlags = std::vector<std::vector<bool>>;

// Of its NaNs, or else of its Infs. The type must not be complex.
AxisFlags find_nonfinite(const StridedTensor& tensor, bool nan);

// The indices along one axis whose largest magnitude is far above that of most others.
std::vector<bool> find_outliers(const StridedTensor& tensor, std::size_t axis);

}  // namespace opscope
