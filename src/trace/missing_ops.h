#pragma once

#include <optional>
#include <string>

#include "trace/run_part.h"

namespace opscope {

// A warning if a trace that was read whole lacks ops that --max-size does not account for, as after a partial copy.
// `ended_step` is a step that was known to be stored before the trace was read.
std::string missing_ops_warning(const Trace& trace, const ReadScope& scope, std::optional<std::uint64_t> ended_step);

// The part of that about the end, given the last op and the last end of a step that the files hold.
bool lacks_last_ops(const Trace& index, OpId last_op, std::optional<std::uint64_t> last_end,
                    std::optional<std::uint64_t> ended_step);

}  // namespace opscope
