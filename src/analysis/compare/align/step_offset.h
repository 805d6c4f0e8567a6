// Finds the step at which a resumed run takes up another, by the values of their parameters.
#pragma once

#include <vector>

#include "trace/summary_file.h"
#include "trace/trace.h"

namespace opscope {

// All parameters as a step finds them, whatever their names and order.
struct StartingPoint {
  std::uint64_t step = 0;
  Digest parameters;
  double rounding = 0;
};

// Adds those that the trace shows, after any that are there.
void add_starting_points(const Trace& trace, std::vector<StartingPoint>& points);

// Whether two runs that begin at these points may simply be the same job.
bool start_alike(const StartingPoint& a, const StartingPoint& b);

// The step of `whole` at which a run that starts from `start` has resumed it. The losses tell steps apart that start
// from the same parameters, as after a skipped update.
std::optional<std::uint64_t> resumed_step(std::span<const StartingPoint> whole, std::span<const StepSummary> losses,
                                          const StartingPoint& start, std::optional<double> first_loss);

}  // namespace opscope
