#include "analysis/compare/measure/loss_differences.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

bool has_finite_loss(const StepSummary& step) { return step.loss && std::isfinite(*step.loss); }

bool uses_scaler(std::span<const StepSummary> steps) {
  return std::ranges::any_of(steps, [](const StepSummary& step) { return step.loss_scale.has_value(); });
}

// GradScaler lowers its scale when it skips.
bool is_skipped(std::span<const StepSummary> steps, const StepSummary& step) {
  const StepSummary* const next = &step + 1;
  return next != steps.data() + steps.size() && next->loss_scale && next->loss_scale < step.loss_scale;
}

// The factors by which the candidate's loss may rightly be larger. A scale that is set by hand stays in the loss, and
// is halved or doubled as the run goes on.
std::vector<double> factors_for(double ratio, std::span<const double> hand_scales) {
  std::vector<double> factors{1};
  for (const double scale : ratio > 0 && std::isfinite(ratio) ? hand_scales : std::span<const double>())
    factors.push_back(scale * std::exp2(std::round(std::log2(ratio / scale))));
  return factors;
}

double error_of_loss(double expected, double found, double least_size, std::span<const double> hand_scales) {
  double error = kMostError;
  for (const double factor : factors_for(found / expected, hand_scales)) {
    const double size = std::max({std::abs(expected), std::abs(found / factor), least_size});
    error = std::min(error, size == 0 ? 0 : std::abs(expected - found / factor) / size);
  }
  return error;
}

}  // namespace

void add_loss_differences(std::span<const StepSummary> reference, std::span<const StepSummary> candidate,
                          std::span<const double> loss_scales, EndSeries& series) {
  const auto hand_scales = uses_scaler(reference) || uses_scaler(candidate) ? std::span<const double>() : loss_scales;
  std::optional<double> rescaling;
  double largest = 0;
  double terms = 0;
  bool has_differed = false;
  for (const StepSummary& ours : candidate) {
    const auto theirs = std::ranges::lower_bound(reference, ours.step, {}, &StepSummary::step);
    if (theirs == reference.end() || theirs->step != ours.step) continue;
    StepEnds& ends = series.steps[ours.step];
    ends.is_skipped_once |= is_skipped(reference, *theirs) != is_skipped(candidate, ours);
    if (!has_finite_loss(*theirs) || !has_finite_loss(ours)) continue;
    series.trains = true;
    const double expected = theirs->loss.value_or(0);
    double found = ours.loss.value_or(0);
    bool is_shown = true;
    if (series.losses_are_rescaled) {
      if (!rescaling && expected * found <= 0) continue;
      is_shown = rescaling || std::abs(expected / found - 1) < kSmallError;
      rescaling = rescaling.value_or(expected / found);
      if (std::abs(*rescaling - 1) >= kSmallError) found *= *rescaling;
    }
    if (ends.is_recorded) terms = ends.loss_share < 1 ? std::abs(expected) / std::max(ends.loss_share, 1e-12) : 0;
    const double least = std::max(terms, has_differed ? kNearZeroLoss * largest : 0);
    const double error = ends.loss_share == 0 ? 0 : error_of_loss(expected, found, least, hand_scales);
    largest = std::max(largest, std::abs(expected));
    has_differed |= error > 0;
    const auto place = std::ranges::upper_bound(ends.differences, EndKind::kLoss, {}, &EndDifference::kind);
    ends.differences.insert(
        place, {EndKind::kLoss, {Subject::kLoss}, error, !series.losses_are_rescaled || !ends.is_recorded, is_shown});
  }
}

std::vector<StepSummary> sum_losses(std::span<const std::vector<StepSummary>> ranks) {
  std::map<std::uint64_t, std::pair<StepSummary, std::size_t>> sums;
  std::size_t ranks_with_loss = 0;
  for (const std::vector<StepSummary>& steps : ranks) {
    ranks_with_loss += std::ranges::any_of(steps, has_finite_loss) ? 1 : 0;
    for (const StepSummary& step : steps) {
      if (!step.loss) continue;
      auto& [sum, count] = sums[step.step];
      sum = {.step = step.step, .loss = sum.loss.value_or(0) + *step.loss, .loss_scale = step.loss_scale};
      ++count;
    }
  }
  std::vector<StepSummary> whole;
  for (const auto& [step, entry] : sums) {
    if (entry.second == ranks_with_loss) whole.push_back(entry.first);
  }
  return whole;
}

}  // namespace opscope
