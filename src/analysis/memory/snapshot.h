#pragma once

#include <span>

#include "analysis/memory/blocks.h"

namespace opscope {

// All that was alive at that time, while `running` ran.
MemorySnapshot take_snapshot(const Trace& trace, std::span<const MemoryBlock> blocks, std::uint64_t time_ns,
                             const Op& running);

}  // namespace opscope
