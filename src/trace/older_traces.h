// The one place that knows what the first release did not record. Analyses see no difference, except for unknown facts.
#pragma once

#include "trace/trace.h"

namespace opscope {

// Derives the filters, the optimizers and their ops, the owners of their state and the skipped updates from the words
// and paths that such a recording has.
void derive_facts_of_older_trace(Trace& trace);

}  // namespace opscope
