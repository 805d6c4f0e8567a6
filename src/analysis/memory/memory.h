#pragma once

#include "analysis/memory/memory_use.h"
#include "base/selection.h"
#include "trace/survey.h"

namespace opscope {

// One process's devices, in order of peak. None if the trace has no allocation in those steps.
MemoryUse analyze_memory(const Trace& trace, StepRange steps = {});

// The same totals and leaks for a large recording. It reads the ops of only a few steps, such as that of the peak.
MemoryUse analyze_memory(const Survey& survey, StepRange steps = {});

}  // namespace opscope
