#include <algorithm>
#include <set>

#include "analysis/compare/blame/suspect.h"
#include "analysis/compare/classify/layouts.h"

namespace opscope {
namespace {

// Plain tensors may be shards or experts that happen to start alike, as zeros do. They are taken for replicas only
// if all of them start alike.
bool starts_replicated(const GatheredParameters& gathered) {
  return std::ranges::none_of(gathered.parameters, [](const auto& entry) {
    const ParameterHistory& parameter = entry.second;
    return !parameter.is_distributed && parameter.steps.begin()->second.initial.size() != 1;
  });
}

struct Split {
  std::vector<Culprit> culprits;
  std::uint64_t usual_rank = 0;
  std::uint64_t odd_rank = 0;
};

Split split_in(const GatheredParameters& gathered, std::uint64_t step, bool with_plain,
               std::vector<HeldShard> ParameterStep::* part) {
  Split split;
  for (const auto& [name, parameter] : gathered.parameters) {
    const auto found = parameter.steps.find(step);
    if (found == parameter.steps.end() || (!with_plain && !parameter.is_distributed)) continue;
    const auto shards = find_disagreement(found->second.*part);
    if (!shards) continue;
    const auto [usual, odd] = *shards;
    split.culprits.push_back({&parameter, relative_error(usual->digest, odd->digest)});
    split.usual_rank = usual->ranks.front();
    split.odd_rank = odd->ranks.front();
  }
  return split;
}

}  // namespace

Finding blame_parameters(std::vector<Culprit> culprits, std::uint64_t step, Phase phase, Divergence divergence) {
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

std::optional<Finding> find_drift(const GatheredParameters& gathered) {
  const bool with_plain = starts_replicated(gathered);
  std::set<std::uint64_t> steps;
  for (const auto& [name, parameter] : gathered.parameters) {
    for (const auto& [step, shards] : parameter.steps) steps.insert(step);
  }
  for (const std::uint64_t step : steps) {
    const Split updates = split_in(gathered, step, with_plain, &ParameterStep::updated);
    if (updates.culprits.empty()) continue;
    const Split gradients = split_in(gathered, step, with_plain, &ParameterStep::gradient);
    const bool is_unreduced = !gradients.culprits.empty();
    const Split& split = is_unreduced ? gradients : updates;
    const auto cause = is_unreduced ? DivergenceCause::kReplicaGradients : DivergenceCause::kReplicaParameters;
    Finding finding = blame_parameters(split.culprits, step, is_unreduced ? Phase::kBackward : Phase::kOptimizer,
                                       {.cause = cause, .usual_rank = split.usual_rank});
    if (!is_unreduced && gathered.update) finding.op = *gathered.update;
    finding.op.step = step;
    finding.op.rank = static_cast<std::uint32_t>(split.odd_rank);
    return finding;
  }
  return std::nullopt;
}

}  // namespace opscope
