#pragma once

#include "analysis/memory/memory_use.h"
#include "base/selection.h"

namespace opscope {

// One process's devices, in order of peak. None if the trace has no allocation in those steps.
MemoryUse analyze_memory(const Trace& trace, StepRange steps = {});

}  // namespace opscope
