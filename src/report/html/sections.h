// The data of each section of one process. A section's "note" says what was left out of it.
#pragma once

#include "analysis/process_view/process_view.h"
#include "report/html/packing.h"
#include "report/html/run_page.h"

namespace opscope::html {

// graph_data.cpp
Json graph_data(const ProcessView& view, const SizeBudget& budget, Pools& pools);

// chart_data.cpp
Json step_data(const ProcessView& view, const SizeBudget& budget, Pools& pools);
Json error_data(const ProcessView& view, const SizeBudget& budget, Pools& pools);
Json memory_data(const ProcessView& view, const SizeBudget& budget, Pools& pools);

// forward_data.cpp. It is of the comparison, not of a process.
Json forward_data(const ForwardPass& pass);

// op_data.cpp
Json op_data(const ProcessView& view, const SizeBudget& budget, Pools& pools);

}  // namespace opscope::html
