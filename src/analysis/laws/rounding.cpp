// An update is large enough to move its parameter to another number of its type.
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// The gradient of a bias before a normalisation is rounding error alone, and rightly moves nothing.
constexpr double kNegligibleShare = 1e-4;

double rate_in(const Trace& trace, const Use& use) {
  return trace.setting(trace.settings_of(*use.state), "lr").value_or(1);
}

double gradient_size(const Trace& trace, const Use& use) {
  const auto digest = use.gradient == nullptr ? std::nullopt : trace.digest(*use.gradient);
  return digest && digest->nonfinite() == 0 ? digest->rms : 0;
}

// How many of the last updates should have moved it and did not.
std::size_t futile_updates(const Trace& trace, const Parameter& parameter) {
  std::size_t count = 0;
  for (auto use = parameter.uses.rbegin(); use != parameter.uses.rend(); ++use) {
    if (!is_unchanged(trace, use->before, use->after)) break;
    count += is_finite_nonzero(trace, use->gradient) && rate_in(trace, *use) > 0 ? 1 : 0;
  }
  return count;
}

double gap_near(double number, DType dtype) {
  const int digits = dtype == DType::kBFloat16 ? 7 : dtype == DType::kFloat16 ? 10 : dtype == DType::kFloat32 ? 23 : 52;
  return number > 0 ? std::ldexp(1, std::ilogb(number) - digits) : 0;
}

struct OptimizerTally {
  std::vector<std::pair<const Parameter*, std::size_t>> stuck;
  std::size_t parameters = 0;
  double largest_gradient = 0;
};

void judge_stuck(const Training& training, const OptimizerTally& tally, const Parameter& parameter, std::size_t futile,
                 Verdicts& verdicts) {
  const Trace& trace = training.trace;
  const Use& last = parameter.uses.back();
  const DType dtype = trace.layout(*last.after).dtype;
  const bool is_narrow = traits(dtype).bytes < 4;
  const auto digest = trace.digest(*last.after);
  if (!digest || digest->nonfinite() != 0 || (!is_narrow && tally.stuck.size() < tally.parameters)) return;
  if (gradient_size(trace, last) < kNegligibleShare * tally.largest_gradient) return;
  BrokenLaw evidence{Breach::kRoundedAway, futile, parameter.uses.size()};
  for (const Use& use : parameter.uses) evidence.usual = std::max(evidence.usual, rate_in(trace, use));
  evidence.seen = gap_near(digest->rms, dtype);
  evidence.parameters = {training.name_of(parameter)};
  evidence.tensors = {summarize(trace, *last.after)};
  // Torch's own optimizers keep no remainder, and Adam's step is about its rate whatever the gradient.
  const bool is_adam = trace.optimizers[last.state->optimizer].torch_type != 0 &&
                       trace.setting(trace.settings_of(*last.state), "betas", 1).has_value();
  const bool is_warming_up = rate_in(trace, last) > rate_in(trace, parameter.uses[parameter.uses.size() - 2]);
  const bool cannot_move = is_adam && !is_warming_up && evidence.usual * 2 < evidence.seen;
  verdicts.add(finding_if(cannot_move), training.locate(*parameter.uses[parameter.uses.size() - futile].update->event),
               std::move(evidence));
}

}  // namespace

void check_rounding(const Training& training, Verdicts& verdicts) {
  std::map<OptimizerId, OptimizerTally> tallies;
  for (const Parameter& parameter : training.parameters) {
    if (parameter.uses.size() < kFewestUnchanged || parameter.uses.back().gradient == nullptr) continue;
    OptimizerTally& tally = tallies[parameter.uses.back().state->optimizer];
    ++tally.parameters;
    tally.largest_gradient = std::max(tally.largest_gradient, gradient_size(training.trace, parameter.uses.back()));
    // Late in a run, a rate that decays and a loss that has converged move little.
    const std::size_t futile = futile_updates(training.trace, parameter);
    if (futile >= kFewestUnchanged && futile * 4 >= parameter.uses.size() * 3)
      tally.stuck.emplace_back(&parameter, futile);
  }
  for (const auto& [optimizer, tally] : tallies) {
    for (const auto& [parameter, futile] : tally.stuck) judge_stuck(training, tally, *parameter, futile, verdicts);
  }
}

}  // namespace opscope::laws
