#include "analysis/compare/blame/gradients.h"

#include <algorithm>

#include "analysis/compare/expect/tolerances.h"

namespace opscope {

double GradientJudge::room(double rounding) const {
  return std::max({steps_ == 0 ? kFirstGradientFloor : kLaterGradientFloor, kGradientRoundings * rounding,
                   kLeapMargin * largest_.value_or(Consequence{}).error});
}

bool GradientJudge::has_drifted(double rounding) const { return room(rounding) > kMostGradientRoom; }

std::optional<WrongGradients> GradientJudge::judge(std::uint64_t step, std::span<const ParameterPair> pairs,
                                                   double rounding) {
  if (pairs.empty() || has_drifted(rounding)) return std::nullopt;
  WrongGradients wrong{.expected = room(rounding)};
  ++steps_;
  Digest all;
  for (const ParameterPair& pair : pairs) all = merge_shards(all, pair.reference);
  // Both runs may overflow under a loss scale.
  if (all.nonfinite() != 0) return std::nullopt;
  for (const ParameterPair& pair : pairs) {
    // One that cancels, as that of a bias before a normalisation does, is nothing but rounding.
    const double size = std::max(pair.reference.rms, pair.candidates.front().rms);
    const double error = pair.error() * std::min(1.0, size / (kCancelledShare * all.rms + 1e-300));
    if (error > wrong.expected) {
      wrong.culprits.push_back({&pair, error});
    } else if (error > largest_.value_or(Consequence{}).error) {
      largest_ = {{Subject::kGradient, std::string(pair.name)}, step, error};
    }
  }
  if (wrong.culprits.empty()) return std::nullopt;
  using Culprit = WrongGradients::Culprit;
  std::ranges::stable_sort(wrong.culprits, std::greater(), [](const Culprit& one) { return one.pair->first_use; });
  const ParameterPair& largest =
      *std::ranges::max(wrong.culprits, {}, [](const Culprit& one) { return one.pair->reference.rms; }).pair;
  const double factor = largest.candidates.front().rms / (largest.reference.rms + 1e-300);
  if (factor > 0 &&
      std::ranges::all_of(wrong.culprits, [&](const Culprit& one) { return one.pair->error(factor) < wrong.expected; }))
    wrong.factor = factor;
  return wrong;
}

}  // namespace opscope
