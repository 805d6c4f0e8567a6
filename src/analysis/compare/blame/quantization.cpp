#include "analysis/compare/blame/quantization.h"

#include <algorithm>
#include <cmath>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

// A quantized weight has had few bits, or has many zeros where the other has few: zero is one of its levels.
bool is_coarser(const Trace& trace, const WeightUse& use, const Trace& other_trace, const WeightUse& other) {
  constexpr double kFewestZeros = 1e-3;
  const Digest own = trace.digest_counts(*use.value).value_or(Digest{});
  const Digest plain = other_trace.digest_counts(*other.value).value_or(Digest{});
  const bool has_zeros = static_cast<double>(own.zero) > kFewestZeros * static_cast<double>(own.count);
  return !other.has_few_bits && (use.has_few_bits || (has_zeros && own.zero < own.count && own.zero > 10 * plain.zero));
}

struct AddedError {
  double least = 0;  // even if the layer magnifies the error of its input
  double likely = 0;
  ActivationId id = 0;

  auto operator<=>(const AddedError&) const = default;
};

// Nothing unless the layer that ends with this anchor is quantized in one run alone.
std::optional<AddedError> added_error(const Anchors& anchors, ActivationId id) {
  constexpr int kMostOps = 8;
  const Activations& candidate = anchors.candidate();
  const Trace& their_trace = anchors.reference().trace();
  const Activation* const partner = anchors[id].partner;
  const WeightUse* const theirs = partner != nullptr ? largest_weight(anchors.reference(), *partner) : nullptr;
  if (theirs == nullptr || anchors.reference().run().named_tensors()[theirs->named].is_vector) return std::nullopt;
  // A product of whole numbers has no counterpart until it is scaled.
  const WeightUse* ours = nullptr;
  ActivationId input = id;
  for (int ops = 0;
       input != kNone && (ops == 0 || (ops < kMostOps && (ours == nullptr || anchors[input].partner == nullptr)));
       ++ops) {
    const WeightUse* const weight = largest_weight(candidate, candidate[input]);
    const bool is_matrix = weight != nullptr && !candidate.run().named_tensors()[weight->named].is_vector;
    if (ours == nullptr && is_matrix) ours = weight;
    const bool is_packed = candidate.trace().meaning(*candidate[input].op).has(kPacksWeight);
    input = candidate[input].parents.empty() ? kNone : candidate[input].parents.front();
    if (is_packed) break;
  }
  // A quantized op of torch's has its weight packed in an object.
  const bool is_packed = candidate.trace().meaning(*candidate[id].op).has(kPacksWeight);
  if (!is_packed && (ours == nullptr || !(is_coarser(candidate.trace(), *ours, their_trace, *theirs) ||
                                          is_coarser(their_trace, *theirs, candidate.trace(), *ours))))
    return std::nullopt;
  const auto difference =
      is_packed ? std::nullopt : measure_difference(their_trace, *theirs->value, candidate.trace(), *ours->value, 1);
  const double of_weight =
      difference && !difference->is_partial && difference->error < kOtherScale ? difference->error : 0;
  // An input without a counterpart is too far off to say anything.
  const double before = input == kNone                      ? 0
                        : anchors[input].partner != nullptr ? anchors[input].error
                                                            : anchors[id].error;
  const auto beyond = [&](double error) {
    return std::sqrt(std::max(0.0, std::pow(anchors[id].error, 2) - error * error));
  };
  const double least = std::max(of_weight, beyond(kLeastMargin * before));
  return AddedError{least, std::max(least, of_weight > 0 ? 0 : beyond(before)), id};
}

}  // namespace

Quantization measure_quantization(const Anchors& anchors, double rounding) {
  std::map<std::uint32_t, AddedError> by_site;
  for (const Activation& activation : anchors.candidate().all()) {
    if (const auto added = added_error(anchors, anchors.candidate().id_of(activation)))
      by_site[activation.site] = std::max(by_site[activation.site], *added);
  }
  if (by_site.empty()) return {};
  Quantization found;
  std::vector<AddedError> layers;
  for (const auto& [site, layer] : by_site) {
    found.layers.insert(site);
    layers.push_back(layer);
  }
  const auto [least, likely, worst] = std::ranges::max(layers);
  std::ranges::sort(layers, {}, &AddedError::likely);
  const double typical = layers[layers.size() / 2].likely;
  const bool is_few = layers.size() < kFewestQuantizedLayers;
  found.worst = worst;
  found.worst_error = likely;
  found.stands_out =
      typical > kMostQuantizationError ||
      least > std::max(is_few ? kSmallError : kStandsOut * typical, margin_of(ErrorClass::kAmplifying) * rounding);
  found.typical = typical > kMostQuantizationError || (is_few && found.stands_out) ? 0 : typical;
  return found;
}

}  // namespace opscope
