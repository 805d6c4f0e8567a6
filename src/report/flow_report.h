// The parts of a diagnosis's text that are about gradient flow.
#pragma once

#include <string>

#include "analysis/flow/gradient_flow.h"

namespace opscope {

std::string flow_headline(const FlowFinding& finding, bool with_rank);
std::string flow_story(const FlowFinding& finding, bool with_rank);

// One line unless `in_full`; empty if every parameter got a gradient.
std::string idle_text(const GradientFlow& flow, bool in_full);

}  // namespace opscope
