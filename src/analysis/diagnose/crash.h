#pragma once

#include <optional>

#include "analysis/findings/finding.h"

namespace opscope {

// Being asked to stop, as by Ctrl-C or SIGTERM, is no crash.
std::optional<CrashCause> crash_cause(const ProcessEnd& end);

std::optional<Finding> find_crash(const Trace& trace, const ProcessEnd& end);

}  // namespace opscope
