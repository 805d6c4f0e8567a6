#pragma once

#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// The verdict first, then its evidence.
std::string comparison_text(const Comparison& comparison);

std::string comparison_json(const Comparison& comparison);

}  // namespace opscope
