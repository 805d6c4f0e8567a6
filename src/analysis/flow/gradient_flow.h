// Gradients that never arrived, and backward passes that raised. docs/gradient-flow.md gives the rules.
#pragma once

#include <vector>

#include "analysis/findings/diagnosis.h"

namespace opscope {

struct GradientFlow {
  std::vector<Finding> findings;
  std::vector<Finding> suspicions;
  std::vector<IdleParameters> idle;
};

GradientFlow check_gradient_flow(const Trace& trace, StepRange steps);

// Whether the two have one kind and one line, and for the kinds of this check one cause.
bool repeats(const Finding& a, const Finding& b);

}  // namespace opscope
