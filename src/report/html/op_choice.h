#pragma once

#include <vector>

#include "analysis/process_view/process_view.h"

namespace opscope::html {

// All ops if they are no more than `most`. Otherwise the blamed ones, those of the graph, the slowest, the first to
// return a NaN or Inf, and then those of the step that is shown and the nearest others. In order of id.
std::vector<const Op*> choose_ops(const ProcessView& view, std::size_t most);

}  // namespace opscope::html
