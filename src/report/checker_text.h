// What the checker writes, in the forms that Paddle's does, so that the same tools read both.
#pragma once

#include <array>
#include <string>

#include "analysis/operator_stats.h"
#include "analysis/summary.h"

namespace opscope {

// The largest and smallest, of which infinities can be either, and the mean, which a NaN spoils.
std::array<double, 3> extremes_and_mean(const Digest& digest);

// "[PRECISION] in [device=cpu, op=mm, tensor=result, dtype=fp32], numel=...", without a newline.
std::string precision_line(std::string_view op, const TensorSummary& tensor, const Digest& digest);

// "There are NAN or INF (num_nan=2, num_inf=0, num_zero=0) in [device=cpu, ...]"
std::string nonfinite_sentence(std::string_view op, const TensorSummary& tensor, const Digest& digest);

std::string operator_stats_text(const OperatorStats& stats);

}  // namespace opscope
