// Between a tensor or a digest and the forms that a device works with.
#pragma once

#include <optional>

#include "digest/digest.h"
#include "opscope/device_digest.h"

namespace opscope::device {

// Nothing for a tensor that is empty, has no known type, or needs more than kMostAxes axes.
std::optional<Job> job_for(const StridedTensor& tensor);

// The real type that a floating encoding stands for.
DType float_type_of(Encoding encoding);

Digest to_digest(const Sums& sums, std::uint64_t count);

}  // namespace opscope::device
