#include "analysis/compare/align/step_offset.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/moments.h"

namespace opscope {
namespace {

double distance_between(const StartingPoint& a, const StartingPoint& b) {
  if (a.parameters.count != b.parameters.count) return kMostError;
  return a.parameters.checksum == b.parameters.checksum ? 0 : relative_error(a.parameters, b.parameters);
}

}  // namespace

void add_starting_points(const Trace& trace, std::vector<StartingPoint>& points) {
  std::map<std::pair<std::uint64_t, bool>, StartingPoint> found;
  for (const ParameterState& state : trace.parameter_states) {
    const Value* const value = trace.find_value(state.parameter);
    const auto digest = value != nullptr ? trace.digest(*value) : std::nullopt;
    if (!digest) continue;
    const std::uint64_t step = state.step + (state.is_initial ? 0 : 1);
    StartingPoint& point = found[{step, state.is_initial}];
    point = {step, merge_shards(point.parameters, *digest),
             std::max(point.rounding, rounding_of(trace.layout(*value).dtype))};
  }
  for (const auto& [key, point] : found) {
    if (points.empty() || points.back().step < point.step) points.push_back(point);
  }
  // A step whose update was skipped leaves the parameters as they were.
  while (!points.empty() && points.front().step != 0 && trace.scaler_skipped(points.front().step - 1) == true) {
    points.insert(points.begin(), points.front());
    --points.front().step;
  }
  for (const ScalerDecision& decision : trace.scaler_decisions) {
    const auto next = std::ranges::upper_bound(points, decision.step, {}, &StartingPoint::step);
    if (!decision.skipped || next == points.begin() || (next != points.end() && next->step == decision.step + 1))
      continue;
    StartingPoint same = *std::prev(next);
    same.step = decision.step + 1;
    points.insert(next, same);
  }
}

bool start_alike(const StartingPoint& a, const StartingPoint& b) {
  const double room = a.rounding != b.rounding ? kLeastMargin * std::max(a.rounding, b.rounding) : 0;
  return a.step == b.step && distance_between(a, b) <= room;
}

std::optional<std::uint64_t> resumed_step(std::span<const StartingPoint> whole, std::span<const StepSummary> losses,
                                          const StartingPoint& start, std::optional<double> first_loss) {
  const auto rank = [&](const StartingPoint& point) {
    const auto summary = std::ranges::lower_bound(losses, point.step, {}, &StepSummary::step);
    const bool has_loss = first_loss && summary != losses.end() && summary->step == point.step && summary->loss;
    const double apart = has_loss ? std::abs(summary->loss.value_or(0) - *first_loss) : HUGE_VAL;
    return std::pair(distance_between(point, start), std::isnan(apart) ? HUGE_VAL : apart);
  };
  const auto best = std::ranges::min_element(whole, {}, rank);
  if (best == whole.end()) return std::nullopt;
  const double distance = distance_between(*best, start);
  const auto [from_start, loss_from_start] = rank(whole.front());
  // A checkpoint in lower precision may be nearly as far from its own step as from the first.
  const bool is_plain = distance == 0 || distance < kResumedShare * std::min(kUnrelated, from_start) ||
                        (distance < std::min(kSmallError, from_start / kLeastMargin) &&
                         rank(*best).second < kResumedShare * loss_from_start);
  return is_plain ? std::optional(best->step) : std::nullopt;
}

}  // namespace opscope
