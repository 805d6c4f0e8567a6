// The parts of a comparison's text that are about the runs as a whole.
#pragma once

#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// How far the outputs, losses, gradients and parameters are apart, against what was expected.
std::string ends_text(const Comparison& comparison);

// Up to which module the forward passes agree, and the outputs of the modules around it.
std::string modules_text(const Comparison& comparison);

// How programs that differ were held against each other.
std::string pairing_text(const Comparison& comparison);

std::string offset_text(std::int64_t step_offset);

}  // namespace opscope
