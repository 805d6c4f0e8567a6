// Passages that several of the planner's text reports share.
#pragma once

#include "report/plan/results.h"

namespace opscope::plan {

// "tp 4 with sp, pp 2 (1f1b), dp 8 with ZeRO-1, ..."
std::string layout_words(const Estimate& estimate);

// The command line that gives this estimate, indented and wrapped.
std::string command_line_of(const Subject& subject, const Estimate& estimate);

// What was assumed, and the cautions.
std::string notes_text(const Setup& setup);

}  // namespace opscope::plan
