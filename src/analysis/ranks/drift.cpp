#include <algorithm>
#include <set>

#include "analysis/ranks/layouts.h"

namespace opscope {
namespace {

// Plain tensors may be shards or experts that happen to start alike, as zeros do. They are taken for replicas only
// if all of them start alike.
bool starts_replicated(const Holdings& holdings) {
  return std::ranges::none_of(holdings.parameters, [](const auto& entry) {
    const ParameterHistory& parameter = entry.second;
    return !parameter.is_distributed && parameter.steps.begin()->second.initial.size() != 1;
  });
}

struct Split {
  std::vector<Culprit> culprits;
  std::uint64_t usual_rank = 0;
  std::uint64_t odd_rank = 0;
};

Split split_in(const Holdings& holdings, std::uint64_t step, bool with_plain,
               std::vector<Piece> ParameterStep::* part) {
  Split split;
  for (const auto& [name, parameter] : holdings.parameters) {
    const auto found = parameter.steps.find(step);
    if (found == parameter.steps.end() || (!with_plain && !parameter.is_distributed)) continue;
    const auto pieces = find_disagreement(found->second.*part);
    if (!pieces) continue;
    const auto [usual, odd] = *pieces;
    split.culprits.push_back({&parameter, relative_error(usual->digest, odd->digest)});
    split.usual_rank = usual->ranks.front();
    split.odd_rank = odd->ranks.front();
  }
  return split;
}

}  // namespace

Finding blame_parameters(std::vector<Culprit> culprits, std::uint64_t step, Phase phase, Divergence divergence) {
  constexpr std::size_t kMostConsequences = 4;
  // Backward comes to the last of them first.
  std::ranges::stable_sort(culprits, [&](const Culprit& a, const Culprit& b) {
    return phase == Phase::kBackward ? a.parameter->user.id > b.parameter->user.id
                                     : a.parameter->user.id < b.parameter->user.id;
  });
  OpSummary op = culprits.front().parameter->user;
  op.step = step;
  op.phase = phase;
  divergence.error = culprits.front().error;
  divergence.consequence_count = culprits.size();
  for (const auto& [parameter, error] : std::span(culprits).first(std::min(culprits.size(), kMostConsequences))) {
    const Subject subject = phase == Phase::kBackward ? Subject{Subject::kGradient, parameter->name}
                                                      : Subject{Subject::kTensor, parameter->name, Role::kParameter};
    divergence.consequences.push_back({subject, step, error});
  }
  return {std::move(op), std::move(divergence)};
}

std::optional<Finding> find_drift(const Holdings& holdings) {
  const bool with_plain = starts_replicated(holdings);
  std::set<std::uint64_t> steps;
  for (const auto& [name, parameter] : holdings.parameters) {
    for (const auto& [step, pieces] : parameter.steps) steps.insert(step);
  }
  for (const std::uint64_t step : steps) {
    const Split updates = split_in(holdings, step, with_plain, &ParameterStep::updated);
    if (updates.culprits.empty()) continue;
    const Split gradients = split_in(holdings, step, with_plain, &ParameterStep::gradient);
    const bool is_unreduced = !gradients.culprits.empty();
    const Split& split = is_unreduced ? gradients : updates;
    const auto cause = is_unreduced ? DivergenceCause::kReplicaGradients : DivergenceCause::kReplicaParameters;
    Finding finding = blame_parameters(split.culprits, step, is_unreduced ? Phase::kBackward : Phase::kOptimizer,
                                       {.cause = cause, .usual_rank = split.usual_rank});
    if (!is_unreduced && holdings.update) finding.op = *holdings.update;
    finding.op.step = step;
    finding.op.rank = static_cast<std::uint32_t>(split.odd_rank);
    return finding;
  }
  return std::nullopt;
}

}  // namespace opscope
