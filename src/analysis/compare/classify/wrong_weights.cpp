#include "analysis/compare/classify/wrong_weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

const WeightUse* largest_weight(const Activations& run, const Activation& activation) {
  const auto found = std::ranges::max_element(
      activation.weights, {}, [&](const WeightUse& use) { return run.trace().element_count(*use.value); });
  return found == activation.weights.end() ? nullptr : &*found;
}

// A quantized weight has had few bits, or has many zeros where the other has few: zero is one of its levels.
bool is_coarser(const Trace& trace, const WeightUse& use, const Trace& other_trace, const WeightUse& other) {
  constexpr double kFewestZeros = 1e-3;
  const Digest own = trace.digest_counts(*use.value).value_or(Digest{});
  const Digest plain = other_trace.digest_counts(*other.value).value_or(Digest{});
  const bool has_zeros = static_cast<double>(own.zero) > kFewestZeros * static_cast<double>(own.count);
  return !other.has_few_bits && (use.has_few_bits || (has_zeros && own.zero < own.count && own.zero > 10 * plain.zero));
}

// What quantization adds to the error in one layer.
struct AddedError {
  double least = 0;  // even if the layer magnifies the error of its input
  double likely = 0;
  ActivationId id = 0;

  auto operator<=>(const AddedError&) const = default;
};

// Nothing if the layer is not quantized in one run alone.
std::optional<AddedError> quantization_error(const AnchorFlow& flow, ActivationId id) {
  const Anchors& anchors = flow.anchors();
  const Activations& candidate = anchors.candidate();
  const Trace& their_trace = anchors.reference().trace();
  const Activation* const partner = anchors[id].partner;
  const WeightUse* const theirs = partner != nullptr ? largest_weight(anchors.reference(), *partner) : nullptr;
  if (theirs == nullptr || anchors.reference().run().named_tensors()[theirs->named].is_vector) return std::nullopt;
  const WeightUse* const ours = largest_weight(candidate, candidate[id]);
  // A quantized op of torch's has its weight packed in an object.
  const bool is_packed = ours == nullptr && meaning_of(candidate, candidate[id]).has(kPacksWeight);
  if (!is_packed && (ours == nullptr || !(is_coarser(candidate.trace(), *ours, their_trace, *theirs) ||
                                          is_coarser(their_trace, *theirs, candidate.trace(), *ours))))
    return std::nullopt;
  const auto difference =
      is_packed ? std::nullopt : measure_difference(their_trace, *theirs->value, candidate.trace(), *ours->value, 1);
  const double of_weight =
      difference && !difference->is_partial && difference->error < kOtherScale ? difference->error : 0;
  ActivationId input = id;
  do {
    input = candidate[input].parents.empty() ? kNone : candidate[input].parents.front();
  } while (input != kNone && anchors[input].partner == nullptr);
  const double before = input == kNone ? 0 : anchors[input].error;
  const auto beyond = [&](double error) {
    return std::sqrt(std::max(0.0, std::pow(anchors[id].error, 2) - error * error));
  };
  const double least = std::max(of_weight, beyond(kSurvivalMargin * before));
  return AddedError{least, std::max(least, of_weight > 0 ? 0 : beyond(before)), id};
}

std::string name_of(const Activations& run, const WeightUse& use) { return run.run().named_tensors()[use.named].name; }

bool has_other_values(const Anchors& anchors, const WeightUse& use) {
  const NamedPair* const pair = anchors.named().of_candidate(use.named);
  const NamedTensor& tensor = anchors.candidate().run().named_tensors()[use.named];
  return pair != nullptr ? pair->values_differ : tensor.role == Role::kParameter && tensor.first_value != nullptr;
}

// A port may fold or merge its weights in every layer, so only a line that has not done so before counts.
std::optional<Suspect> blame_values(const AnchorFlow& flow, const Stretch& stretch) {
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
std::optional<Suspect> blame_order(const AnchorFlow& flow, const Stretch& stretch) {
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
  if (is_same || (anchors[stretch.last].error < kRelatedError && (!difference || difference->is_partial)))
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
std::optional<Suspect> blame_parts(const AnchorFlow& flow, const Stretch& stretch) {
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

std::optional<Suspect> blame_quantization(const AnchorFlow& flow) {
  const Activations& candidate = flow.anchors().candidate();
  std::map<std::uint32_t, AddedError> by_site;
  ActivationId first = kNone;
  for (ActivationId id = 0; id < candidate.all().size(); ++id) {
    const auto added = quantization_error(flow, id);
    if (!added) continue;
    by_site[candidate[id].site] = std::max(by_site[candidate[id].site], *added);
    first = std::min(first, id);
  }
  // Another fault may come before all that is quantized.
  if (first == kNone || (flow.stretch() && first > flow.stretch()->last)) return std::nullopt;
  std::vector<AddedError> layers;
  for (const auto& [site, layer] : by_site) layers.push_back(layer);
  const auto [least, error, worst] = std::ranges::max(layers);
  std::ranges::sort(layers, {}, &AddedError::likely);
  const double typical = layers[layers.size() / 2].likely;
  if (!flow.stretch() && least < std::max(kSmallError, kStandsOut * typical)) return std::nullopt;
  Suspect suspect = suspect_in_stretch(flow, DivergenceCause::kQuantized, candidate[worst]);
  suspect.error = error;
  suspect.expected = layers.size() > 2 ? typical : 0;
  suspect.number = layers.size() > 2 && typical > 0 ? error / typical : 0;
  suspect.value = suspect.reference_value = nullptr;
  suspect.token.reset();
  return suspect;
}

std::optional<Suspect> blame_weight(const AnchorFlow& flow, const Stretch& stretch) {
  if (auto suspect = blame_values(flow, stretch)) return suspect;
  if (auto suspect = blame_order(flow, stretch)) return suspect;
  return blame_parts(flow, stretch);
}

}  // namespace opscope
