#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "analysis/findings/diagnosis.h"
#include "base/selection.h"

namespace opscope {

// Throws Error unless it names a kind of finding that can be meant.
void check_ignorable(std::string_view kind);

// Leaves out the `ignored` kinds. Throws Error if none of the run can be read.
Diagnosis diagnose(const std::filesystem::path& recording, StepRange steps = {},
                   std::span<const std::string> ignored = {});

// The last part of that, for processes that have been diagnosed and joined.
Diagnosis finished(Diagnosis whole, const std::filesystem::path& recording, StepRange steps,
                   std::span<const std::string> ignored);

}  // namespace opscope
