#pragma once

#include <filesystem>

#include "analysis/precision/advice.h"
#include "base/selection.h"

namespace opscope {

// Throws Error if the recording cannot be read, or has no statistics to go by.
PrecisionAdvice precision(const std::filesystem::path& recording, StepRange steps);

}  // namespace opscope
