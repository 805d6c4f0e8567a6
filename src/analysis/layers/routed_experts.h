#pragma once

#include <vector>

#include "analysis/layers/layer_work.h"

namespace opscope {

// Moves the routed experts' products out of `work.products`, describes them in `work.experts`, and returns them.
std::vector<MatrixUse> take_routed_experts(const Trace& trace, const PassPart& part, const ParameterSizes& sizes,
                                           LayerWork& work);

}  // namespace opscope
