#pragma once

#include <filesystem>
#include <span>

#include "analysis/findings/diagnosis.h"
#include "trace/run_part.h"

namespace opscope {

// Of all processes of a recording or a dump, which are read one at a time. One that cannot be read is a warning.
Diagnosis diagnose_run(const std::filesystem::path& recording, std::span<const RunPart> parts, StepRange steps = {});

}  // namespace opscope
