#pragma once

#include <string>

#include "analysis/precision/advice.h"

namespace opscope {

std::string precision_text(const PrecisionAdvice& advice);
std::string precision_json(const PrecisionAdvice& advice);

}  // namespace opscope
