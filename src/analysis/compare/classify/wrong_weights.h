#pragma once

#include "analysis/compare/classify/stretch_ops.h"

namespace opscope {

// These need a stretch, and give nothing unless a weight explains it.

// The layer whose error stands out, if the stretch is a quantized one.
std::optional<Suspect> blame_quantization(const AnchorFlow& flow);

// One that was not loaded, or was scaled, transposed or fused wrongly.
std::optional<Suspect> blame_weight(const AnchorFlow& flow, const Stretch& stretch);

}  // namespace opscope
