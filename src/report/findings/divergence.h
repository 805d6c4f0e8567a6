// The pieces of a divergence's story that the rest of a comparison's text uses too.
#pragma once

#include <string>

#include "analysis/findings/divergence.h"

namespace opscope {

// "1.2%", "3e-07"
std::string error_text(double error);

// "train.py:12, step 3 (forward), in head (Linear)"
std::string place_text(const OpPlace& op);

// "the loss", "the gradient of head.weight". Not yet printable.
std::string subject_text(const Subject& subject);

// The story without its headline.
std::string evidence_text(const OpSummary& op, const Divergence& divergence);

}  // namespace opscope
