#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/op_listing.h"
#include "trace/summary_file.h"

namespace opscope {

struct RankSummaries {
  std::uint32_t rank = 0;
  std::vector<StepSummary> steps;
};

// The highest, if the groups differ.
std::optional<double> learning_rate_of(const StepSummary& summary);

std::optional<double> update_norm_of(const StepSummary& summary);

// Text has a line for each step, and CSV a row for each module too.
std::string list_summaries(std::span<const RankSummaries> ranks, ListFormat format);

}  // namespace opscope
