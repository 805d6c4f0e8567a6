#pragma once

#include "analysis/compare/blame/quantization.h"
#include "analysis/compare/classify/stretch_ops.h"

namespace opscope {

// The layer whose error stands out, if one run is quantized and no other fault comes first.
std::optional<Suspect> blame_quantization(const AnchorFlow& flow, const Quantization& quantization);

// One that was not loaded, or was scaled, transposed or fused wrongly.
std::optional<Suspect> blame_weight(const AnchorFlow& flow, const OpStretch& stretch);

}  // namespace opscope
