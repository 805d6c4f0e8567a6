#include "analysis/statistics/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace opscope {
namespace {

std::string items_text(const ScalarSummary& scalar) {
  std::vector<std::string> items;
  items.reserve(scalar.items.size());
  for (const auto& item : scalar.items)
    items.push_back(std::visit([](const auto& value) { return fmt::to_string(value); }, item));
  return fmt::to_string(fmt::join(items, ", "));
}

std::string range_text(double min, double max, double mean, double scale) {
  return fmt::format("{:.4g} to {:.4g}, mean {:.3g}", min / scale, max / scale, mean / scale);
}

// Returns whether an input tensor already differs.
bool contrast_arguments(const OpSummary& reference, const Judgement& judgement, Divergence& divergence) {
  for (const ScalarSummary& scalar : divergence.op.scalars) {
    const auto other = std::ranges::find(reference.scalars, scalar.slot, &ScalarSummary::slot);
    if (other != reference.scalars.end() && other->items != scalar.items) {
      divergence.contrasts.push_back({scalar.slot, items_text(*other), items_text(scalar)});
    }
  }
  bool input_differs = false;
  for (const TensorSummary& input : divergence.op.inputs) {
    const auto other = std::ranges::find(reference.inputs, input.slot, &TensorSummary::slot);
    if (other == reference.inputs.end()) continue;
    const TensorSummary& their_input = *other;
    if (!their_input.digest || !input.digest) continue;
    const Digest& left = *their_input.digest;
    const Digest& right = *input.digest;
    const double scale = judgement.scale;
    const double distance = std::max(std::abs(right.max / scale - left.max), std::abs(right.min / scale - left.min));
    if (distance > judgement.expected * std::max(std::abs(left.max), std::abs(left.min))) {
      input_differs = true;
      divergence.contrasts.push_back({"input " + input.slot, range_text(left.min, left.max, left.mean, 1),
                                      range_text(right.min, right.max, right.mean, scale)});
    }
  }
  return input_differs;
}

std::pair<std::string, std::string> explain_flaw(const LoggedTensor& candidate) {
  if (!candidate.is_flawed()) return {"nonfinite", "The reference has NaN or Inf here, and the candidate has none."};
  if (candidate.dtype == DType::kFloat16 && !candidate.has_nan) {
    return {"overflow", "The candidate has Inf here, where the reference is finite: float16 ends at 65504."};
  }
  return {"nonfinite", "The candidate has NaN or Inf here, where the reference is finite."};
}

}  // namespace

std::string describe_tensor(const Trace& trace, const LoggedTensor& tensor) {
  const Label* const label = trace.label(*tensor.value);
  return label != nullptr ? std::string(trace.text(label->name))
                          : fmt::format("the output of {}", trace.name(*tensor.op));
}

Divergence describe_divergence(const Trace& reference_trace, const LoggedTensor* reference,
                               const Trace& candidate_trace, const LoggedTensor& candidate,
                               const Judgement& judgement) {
  Divergence divergence{
      .op = summarize(candidate_trace, *candidate.op), .error = judgement.error, .expected = judgement.expected};
  if (reference == nullptr || std::isinf(judgement.error)) {
    std::tie(divergence.kind, divergence.explanation) = explain_flaw(candidate);
  }
  if (reference == nullptr) return divergence;

  const OpSummary reference_op = summarize(reference_trace, *reference->op);
  divergence.reference_op = reference_op;
  const bool input_differs = contrast_arguments(reference_op, judgement, divergence);
  if (reference->dtype != candidate.dtype) {
    divergence.contrasts.push_back(
        {"dtype", std::string(traits(reference->dtype).name), std::string(traits(candidate.dtype).name)});
  }
  divergence.contrasts.push_back({judgement.scale == 1 ? "output" : "output, unscaled",
                                  range_text(reference->min, reference->max, reference->mean, 1),
                                  range_text(candidate.min, candidate.max, candidate.mean, judgement.scale)});
  if (!divergence.kind.empty()) return divergence;

  constexpr double kSmallestNormalFloat16 = 0x1p-14;
  if (candidate.dtype == DType::kFloat16 && reference->magnitude() * judgement.scale < kSmallestNormalFloat16) {
    divergence.kind = "underflow";
    divergence.explanation = fmt::format(
        "The values are too small for float16: the largest is {:.3g} in the reference.", reference->magnitude());
  } else if (candidate_trace.kind(*candidate.op) == OpKind::kRandom && !input_differs) {
    divergence.kind = "random";
    divergence.explanation = "The op draws random numbers, and the runs drew different ones: check their seeds.";
  } else if (input_differs) {
    divergence.kind = "input";
    divergence.explanation =
        "An input already differs, and no op in the dump made it so: check the data and the weights.";
  } else {
    divergence.kind = "values";
    divergence.explanation =
        "This is the first output whose statistics differ by more than rounding explains. The cause is this op, its "
        "data or weights, or an earlier change that statistics do not show.";
  }
  return divergence;
}

}  // namespace opscope
