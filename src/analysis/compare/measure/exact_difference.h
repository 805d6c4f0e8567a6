#pragma once

#include <optional>

#include "analysis/compare/comparison.h"
#include "trace/saved_tensors.h"

namespace opscope {

// Nothing if their sizes differ. Elements that are not finite on both sides stay out of the error and the cosine.
std::optional<ExactDifference> measure_exactly(const WholeTensor& reference, const WholeTensor& candidate,
                                               double loss_scale);

}  // namespace opscope
