#pragma once

#include <filesystem>

#include "analysis/findings/diagnosis.h"
#include "base/selection.h"

namespace opscope {

// Throws Error if none of the run can be read.
Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps = {});

}  // namespace opscope
