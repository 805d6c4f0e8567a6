#pragma once

#include "analysis/compare/blame/quantization.h"
#include "analysis/compare/blame/stretch.h"
#include "analysis/compare/blame/suspect.h"

namespace opscope {

// Names the cause of the flow's stretch, and the op if the evidence singles one out. Without a stretch, only a
// quantized layer may stand out.
std::optional<Suspect> explain_stretch(const AnchorFlow& flow, const Quantization& quantization);

}  // namespace opscope
