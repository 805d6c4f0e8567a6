#pragma once

#include "analysis/compare/blame/dump_blame.h"

namespace opscope {

// With the cause that the statistics and arguments suggest, and what differs in them.
Finding make_dump_finding(const DumpPairs& pairs, const DumpErrors& errors, const DumpSuspect& suspect);

// `output` counts among the candidate's.
Consequence consequence_in(const DumpPairs& pairs, const DumpErrors& errors, std::size_t output);

}  // namespace opscope
