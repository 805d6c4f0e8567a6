#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/end_differences.h"
#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

class EndsJudge {
 public:
  explicit EndsJudge(const EndSeries& series) : series_(series) {}

  EndsJudgement run() && {
    std::optional<std::uint64_t> last_recorded;
    for (const auto& [step, ends] : series_.steps) {
      follows_gap_ = step != (last_recorded ? *last_recorded + 1 : 0);
      judge_step(step, ends);
      if (result_.leap) break;
      if (ends.is_recorded) last_recorded = step;
      has_skipped_ |= ends.is_skipped_once;
      if (has_skipped_) note_drift(step + 1);
    }
    if (result_.drift && *result_.drift > series_.steps.rbegin()->first) result_.drift.reset();
    return result_;
  }

 private:
  void judge_step(std::uint64_t step, const StepEnds& ends) {
    const double earlier = worst_;
    for (const EndDifference& difference : ends.differences) {
      const double share = difference.kind == EndKind::kOneGradient ? kOneGradientRoom : 1;
      const double error = difference.error / share;
      // What the forward pass has shown counts for the gradients of the same step.
      const double before = difference.kind == EndKind::kOutput ? worst_ : std::max(earlier, worst_forward_);
      const double allowed =
          difference.kind == EndKind::kLoss ? room_of_loss(earlier) : room_of_tensors(difference.kind, before);
      result_.readings.push_back(
          {step, difference, difference.expected.value_or(allowed * share),
           difference.expected.value_or(
               share * (difference.kind == EndKind::kLoss ? allowed : room_of_tensors(difference.kind, earlier)))});
      if (difference.is_judged && !result_.leap) {
        if (difference.kind == EndKind::kLoss) {
          judge_loss(step, difference, allowed);
        } else if (error > allowed) {
          judge_excess({step, difference, allowed * share}, error, before);
        }
      }
      if (difference.kind <= EndKind::kLoss) worst_forward_ = std::max(worst_forward_, error);
      // Adam moves a parameter whose gradient is only rounding by whole steps, to no effect.
      if (difference.kind != EndKind::kParameters) worst_ = std::max(worst_, error);
      if (difference.kind == EndKind::kLoss) worst_loss_ = std::max(worst_loss_, error);
    }
  }

  double room_of_loss(double earlier) const {
    const double grown = series_.losses_are_rescaled ? kMostGrownLoss : std::min(kLossGrowth * earlier, kMostGrownLoss);
    return std::min(
        std::max({kLossFloor, kLossRoundings * series_.rounding, grown, earlier, kLeapMargin * worst_loss_}),
        std::max(kFarApart, kSurvivalMargin * worst_loss_));
  }

  // An error of e flips a share e of ReLUs, which moves a gradient by the root of that in each layer.
  double room_of_tensors(EndKind kind, double earlier) const {
    if (kind == EndKind::kParameters) return kUnrelated;
    return std::min(std::max({kTensorFloor, kTensorRoundings * series_.rounding, kFlipRoom * std::sqrt(earlier)}),
                    kUnrelated);
  }

  // A loss is a mean, in which errors cancel, and it still tells runs apart after their tensors have drifted.
  void judge_loss(std::uint64_t step, const EndDifference& difference, double allowed) {
    if (difference.error > allowed && !has_skipped_) {
      result_.leap = {step, difference, allowed};
    } else if (difference.error > kUnrelated) {
      note_drift(step);
      note_far_apart(step, difference);
    }
  }

  void judge_excess(const EndExcess& excess, double error, double earlier) {
    const std::uint64_t step = excess.step;
    const EndDifference& difference = excess.difference;
    const double flips = std::sqrt(earlier);
    // In low precision, one token that is chosen otherwise changes all the outputs after it.
    const bool may_be_choice = difference.kind == EndKind::kOutput && series_.rounding > kLowPrecision;
    const bool is_leap = error > std::max(kFlipLeap * flips, kLeapMargin * earlier) && (!follows_gap_ || earlier == 0);
    if (is_leap && !may_be_choice && !result_.drift) {
      result_.leap = excess;
      return;
    }
    note_drift(step);
    if (difference.kind == EndKind::kOutput && !series_.trains) note_far_apart(step, difference);
  }

  void note_drift(std::uint64_t step) { result_.drift = result_.drift.value_or(step); }

  void note_far_apart(std::uint64_t step, const EndDifference& difference) {
    if (difference.error > kFarApart && !result_.far_apart) result_.far_apart = {step, difference};
  }

  const EndSeries& series_;
  EndsJudgement result_;
  double worst_ = 0;
  double worst_forward_ = 0;
  double worst_loss_ = 0;
  bool follows_gap_ = false;  // in which the tensors may have drifted unseen
  bool has_skipped_ = false;
};

}  // namespace

EndsJudgement judge_ends(const EndSeries& series) { return EndsJudge(series).run(); }

}  // namespace opscope
