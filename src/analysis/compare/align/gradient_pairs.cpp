#include "analysis/compare/align/gradient_pairs.h"

#include <algorithm>

#include "analysis/compare/measure/moments.h"

namespace opscope {
namespace {

std::optional<Digest> merged_gradient(const RunIndex& run, const StepIndex& step, std::span<const std::size_t> parts) {
  Digest whole;
  for (const std::size_t named : parts) {
    const auto mark = step.gradients.find(named);
    const Value* const value = mark != step.gradients.end() ? run.trace().find_value(mark->second->value) : nullptr;
    const auto digest = value != nullptr ? run.trace().digest(*value) : std::nullopt;
    if (!digest) return std::nullopt;
    whole = parts.size() == 1 ? *digest : merge_shards(whole, *digest);
  }
  return whole;
}

}  // namespace

double ParameterPair::error(double scale) const {
  double worst = 0;
  for (const Digest& candidate : candidates) {
    worst = std::max(worst, relative_error(reference, candidate, has_order, scale));
    if (!has_order && candidate.count == reference.count)
      worst = std::max(worst, moments_distance(reference, divided(candidate, scale)));
  }
  return worst;
}

std::optional<ParameterPair> pair_gradient(const StepPair& step, const NamedPair& pair, double loss_scale) {
  const auto theirs = merged_gradient(step.reference, step.theirs, pair.reference);
  const auto ours = merged_gradient(step.candidate, step.ours, pair.candidate);
  if (!theirs || !ours || theirs->count != ours->count) return std::nullopt;
  const NamedTensor& tensor = step.candidate.named_tensors()[pair.candidate.front()];
  return ParameterPair{tensor.name,
                       tensor.first_reader != nullptr ? tensor.first_reader->id : 0,
                       *theirs,
                       {divided(*ours, loss_scale)},
                       pair.has_order};
}

std::vector<ParameterPair> pair_gradients(const StepPair& step, double loss_scale) {
  std::vector<ParameterPair> pairs;
  for (const auto& [named, mark] : step.ours.gradients) {
    const NamedPair* const pair = step.named.of_candidate(named);
    if (pair == nullptr || pair->candidate.front() != named) continue;
    if (auto found = pair_gradient(step, *pair, loss_scale)) pairs.push_back(*std::move(found));
  }
  return pairs;
}

}  // namespace opscope
