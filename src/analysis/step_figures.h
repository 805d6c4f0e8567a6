#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace opscope {

struct Trace;

// Both are without GradScaler's scale, and either may be NaN or Inf.
struct StepFigures {
  std::uint64_t step = 0;
  std::optional<double> loss;           // the sum of those that the step's backward passes started from
  std::optional<double> gradient_norm;  // over all parameters, after accumulation and before any clipping
};

// In order of step.
std::vector<StepFigures> step_figures(const Trace& trace);

}  // namespace opscope
