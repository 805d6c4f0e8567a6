#include "analysis/compare_runs/find_offset.h"

#include <algorithm>

#include "analysis/compare/align/step_offset.h"

namespace opscope {
namespace {

struct Start {
  Start(const Trace& trace, const StepWindows& windows) : losses(windows.summaries().steps) {
    add_starting_points(trace, points);
  }

  std::vector<StartingPoint> points;
  std::span<const StepSummary> losses;
};

std::optional<std::int64_t> offset_within(Start& whole, StepWindows& windows, const Start& part) {
  for (std::uint64_t first = 0; !windows.is_one_window() && first != StepRange::kOpenEnd;) {
    const StepRange steps{first, windows.end_of_window(first)};
    add_starting_points(*windows.read(steps), whole.points);
    first = steps.end;
  }
  const StartingPoint& start = part.points.front();
  const auto summary = std::ranges::find(part.losses, start.step, &StepSummary::step);
  const auto step =
      resumed_step(whole.points, whole.losses, start, summary != part.losses.end() ? summary->loss : std::nullopt);
  return step ? std::optional(static_cast<std::int64_t>(*step - start.step)) : std::nullopt;
}

}  // namespace

std::int64_t find_step_offset(std::shared_ptr<const Trace> their_start, std::shared_ptr<const Trace> our_start,
                              StepWindows& reference, StepWindows& candidate) {
  Start theirs(*std::exchange(their_start, nullptr), reference);
  Start ours(*std::exchange(our_start, nullptr), candidate);
  if (theirs.points.empty() || ours.points.empty() || start_alike(theirs.points.front(), ours.points.front()) ||
      theirs.points.front().parameters.count != ours.points.front().parameters.count)
    return 0;
  if (const auto offset = offset_within(theirs, reference, ours)) return *offset;
  return -offset_within(ours, candidate, theirs).value_or(0);
}

}  // namespace opscope
