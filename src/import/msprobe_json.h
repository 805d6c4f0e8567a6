// The three files that msprobe writes for one step of one process.
#pragma once

#include <filesystem>

#include "import/trace_builder.h"

namespace opscope {

// Adds the ops of a dump.json, placed by the stack.json and construct.json beside it if those can be read.
// Throws Error, perhaps after adding the ops that came before the damage.
void read_msprobe_step(const std::filesystem::path& dump_file, std::uint64_t step, TraceBuilder& builder);

}  // namespace opscope
