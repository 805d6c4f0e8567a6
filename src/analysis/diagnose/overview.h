// The steps of a large recording that stand for all of it. docs/large.md lists them.
#pragma once

#include <span>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/warning.h"
#include "trace/survey.h"

namespace opscope {

// With the steps in which the first NaN among the findings was born and did harm, and any other `steps`.
Trace read_overview(const Survey& survey, std::span<const Finding> findings, std::span<const std::uint64_t> steps = {});

// Says which steps the excerpt has.
Warning excerpt_warning(const Trace& trace);

}  // namespace opscope
