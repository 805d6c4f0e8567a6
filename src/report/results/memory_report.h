#pragma once

#include <string>

#include "analysis/memory/memory_use.h"

namespace opscope {

// The first `rows` of each list; and of many ranks, only those with the highest peak or with a finding in full.
std::string memory_text(const MemoryUse& use, std::size_t rows = 6);

std::string memory_json(const MemoryUse& use);

// In the Trace Event format, which Perfetto and chrome://tracing open.
std::string memory_timeline(const MemoryUse& use);

}  // namespace opscope
