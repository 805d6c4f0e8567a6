#pragma once

#include <filesystem>

#include "analysis/memory/memory_use.h"
#include "base/selection.h"

namespace opscope {

// Has at least one device. Throws Error if the run has no allocation that can be read.
MemoryUse measure_memory(const std::filesystem::path& recording, StepRange steps = {});

// For Perfetto. Throws Error.
void write_memory_timeline(const MemoryUse& use, const std::filesystem::path& file);

// Throws the Error that writing there would.
void check_timeline_file(const std::filesystem::path& file);

}  // namespace opscope
