#include "analysis/compare/classify/wrong_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

std::string name_of(const Activations& run, const WeightUse& use) { return run.run().named_tensors()[use.named].name; }

bool has_other_values(const Anchors& anchors, const WeightUse& use) {
  const NamedPair* const pair = anchors.named().of_candidate(use.named);
  const NamedTensor& tensor = anchors.candidate().run().named_tensors()[use.named];
  return pair != nullptr ? pair->values_differ : tensor.role == Role::kParameter && tensor.first_value != nullptr;
}

// A port may fold or merge its weights in every layer, so only a line that has not done so before counts.
std::optional<Suspect> blame_values(const AnchorFlow& flow, const OpStretch& stretch) {
  const Anchors& anchors = flow.anchors();
  const Activations& candidate = anchors.candidate();
  const auto is_other = [&](const WeightUse& use) { return has_other_values(anchors, use); };
  std::set<StackId> harmless;
  for (ActivationId id = 0; id < stretch.inner.front(); ++id) {
    if (std::ranges::any_of(candidate[id].weights, is_other)) harmless.insert(candidate[id].op->stack);
  }
  for (const ActivationId id : stretch.inner) {
    const auto other = std::ranges::find_if(candidate[id].weights, is_other);
    if (other == candidate[id].weights.end() || harmless.contains(candidate[id].op->stack)) continue;
    Suspect suspect = suspect_in_stretch(flow, DivergenceCause::kOtherWeight, candidate[id]);
    suspect.name = name_of(candidate, *other);
    return suspect;
  }
  return std::nullopt;
}

const Activation& through_casts(const Activations& run, const Activation& activation) {
  const Activation* found = &activation;
  while (found->instance != nullptr && found->parents.size() == 1 && repeats_parent(run, *found))
    found = &run[found->parents.front()];
  return *found;
}

// A product is off though it has the reference's input and the reference's numbers.
std::optional<Suspect> blame_order(const AnchorFlow& flow, const OpStretch& stretch) {
  const Anchors& anchors = flow.anchors();
  const Activations& candidate = anchors.candidate();
  const Activation& ours = candidate[stretch.last];
  const Activation& theirs = *anchors[stretch.last].partner;
  if (ours.parents.size() != 1 || theirs.parents.size() != 1) return std::nullopt;
  const auto input_error =
      anchors.error_between(through_casts(anchors.reference(), anchors.reference()[theirs.parents.front()]),
                            through_casts(candidate, candidate[ours.parents.front()]));
  const WeightUse* const weight = largest_weight(candidate, ours);
  const WeightUse* const other = largest_weight(anchors.reference(), theirs);
  if (weight == nullptr || other == nullptr || !input_error || *input_error > flow.allowed(stretch.last))
    return std::nullopt;
  const auto difference =
      measure_difference(anchors.reference().trace(), *other->value, candidate.trace(), *weight->value, 1);
  const bool is_same = difference && !difference->is_partial && difference->error < flow.allowed(stretch.last);
  // A product that is only a little off has lost its bias, or the like.
  const bool has_other_size = difference && difference->shift > flow.allowed(stretch.last);
  if (is_same || has_other_size ||
      (anchors[stretch.last].error < kRelatedError && (!difference || difference->is_partial)))
    return std::nullopt;
  Suspect suspect = suspect_in_stretch(flow, DivergenceCause::kWeightOrder, ours);
  suspect.name = name_of(candidate, *weight);
  return suspect;
}

using Roles = std::set<std::pair<std::string_view, std::size_t>>;

Roles roles_of(const Activations& run, const Activation& activation) {
  Roles roles;
  for (const Reader& reader : readers_of(run, activation))
    roles.emplace(meaning_of(run, *reader.activation).name, reader.operand);
  return roles;
}

// Every part of a fused product is found in the reference, and one plays the role that another has there.
std::optional<Suspect> blame_parts(const AnchorFlow& flow, const OpStretch& stretch) {
  const Anchors& anchors = flow.anchors();
  const Activations& candidate = anchors.candidate();
  const auto product_of = [&](ActivationId id) -> const Activation& {
    return candidate[id].instance == nullptr ? candidate[candidate[id].parents.front()] : candidate[id];
  };
  const auto fused_pair = [&](ActivationId id) {
    const WeightUse* const weight = largest_weight(candidate, product_of(id));
    const NamedPair* const pair = weight != nullptr ? anchors.named().of_candidate(weight->named) : nullptr;
    return pair != nullptr && pair->reference.size() != pair->candidate.size() ? pair : nullptr;
  };
  for (const ActivationId id : stretch.agreeing) {
    if (fused_pair(id) == nullptr) continue;
    const Roles own = roles_of(candidate, candidate[id]);
    if (own == roles_of(anchors.reference(), *anchors[id].partner)) continue;
    for (const ActivationId sibling : stretch.agreeing) {
      if (fused_pair(sibling) != fused_pair(id) || own != roles_of(anchors.reference(), *anchors[sibling].partner))
        continue;
      Suspect suspect = suspect_in_stretch(flow, DivergenceCause::kFusedOrder, product_of(id));
      suspect.name = name_of(candidate, *largest_weight(candidate, product_of(id)));
      return suspect;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Suspect> blame_quantization(const AnchorFlow& flow, const Quantization& quantization) {
  const Activations& candidate = flow.anchors().candidate();
  if (!quantization.stands_out) return std::nullopt;
  // Another fault may come before it, and the errors after that say nothing.
  const auto& stretch = flow.stretch();
  if (stretch && stretch->last < quantization.worst && !quantization.layers.contains(candidate[stretch->last].site))
    return std::nullopt;
  Suspect suspect = suspect_in_stretch(flow, DivergenceCause::kQuantized, candidate[quantization.worst]);
  suspect.error = quantization.worst_error;
  suspect.expected = quantization.typical;
  suspect.number = quantization.typical > 0 ? quantization.worst_error / quantization.typical : 0;
  suspect.value = suspect.reference_value = nullptr;
  suspect.token.reset();
  return suspect;
}

std::optional<Suspect> blame_weight(const AnchorFlow& flow, const OpStretch& stretch) {
  if (auto suspect = blame_values(flow, stretch)) return suspect;
  if (auto suspect = blame_order(flow, stretch)) return suspect;
  return blame_parts(flow, stretch);
}

}  // namespace opscope
