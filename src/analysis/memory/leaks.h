#pragma once

#include <span>

#include "analysis/memory/blocks.h"

namespace opscope {

// The lines whose tensors take ever more memory at the starts of these steps, the fastest growing first.
std::vector<Finding> find_leaks(const Trace& trace, std::span<const MemoryBlock> blocks,
                                std::span<const StepMemory> steps);

}  // namespace opscope
