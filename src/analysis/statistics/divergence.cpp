#include "analysis/statistics/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace opscope {
namespace {

std::string range_text(double min, double max, double mean, double scale) {
  return fmt::format("{:.4g} to {:.4g}, mean {:.3g}", min / scale, max / scale, mean / scale);
}

// Returns whether an input tensor already differs.
bool contrast_arguments(const OpSummary& reference, const OpSummary& candidate, const Deviation& deviation,
                        Divergence& divergence) {
  for (const ScalarSummary& scalar : candidate.scalars) {
    const auto other = std::ranges::find(reference.scalars, scalar.slot, &ScalarSummary::slot);
    if (other != reference.scalars.end() && other->items != scalar.items) {
      divergence.contrasts.push_back({scalar.slot, other->items_text(), scalar.items_text()});
    }
  }
  bool input_differs = false;
  for (const TensorSummary& input : candidate.inputs) {
    const auto other = std::ranges::find(reference.inputs, input.slot, &TensorSummary::slot);
    if (other == reference.inputs.end()) continue;
    const TensorSummary& their_input = *other;
    if (!their_input.digest || !input.digest) continue;
    const Digest& left = *their_input.digest;
    const Digest& right = *input.digest;
    const double scale = deviation.scale;
    const double distance = std::max(std::abs(right.max / scale - left.max), std::abs(right.min / scale - left.min));
    if (distance > deviation.expected * std::max(std::abs(left.max), std::abs(left.min))) {
      input_differs = true;
      divergence.contrasts.push_back({"input " + input.slot, range_text(left.min, left.max, left.mean, 1),
                                      range_text(right.min, right.max, right.mean, scale)});
    }
  }
  return input_differs;
}

DivergenceCause cause_of_nonfinite(const LoggedTensor& candidate) {
  if (!candidate.has_nonfinite()) return DivergenceCause::kNonFiniteInReference;
  const bool is_overflow = candidate.dtype == DType::kFloat16 && !candidate.has_nan;
  return is_overflow ? DivergenceCause::kFloat16Overflow : DivergenceCause::kNonFiniteInCandidate;
}

}  // namespace

Subject subject_of(const Trace& trace, const LoggedTensor& tensor) {
  const Label* const label = trace.label(*tensor.value);
  return label != nullptr ? Subject{Subject::kTensor, std::string(trace.text(label->name))}
                          : Subject{Subject::kOutputOfOp, std::string(trace.name(*tensor.op))};
}

Finding make_finding(const Trace& reference_trace, const LoggedTensor* reference, const Trace& candidate_trace,
                     const LoggedTensor& candidate, const Deviation& deviation) {
  OpSummary op = summarize(candidate_trace, *candidate.op);
  Divergence divergence{
      .cause = cause_of_nonfinite(candidate), .error = deviation.error, .expected = deviation.expected};
  if (reference == nullptr) return {std::move(op), std::move(divergence)};

  const OpSummary reference_op = summarize(reference_trace, *reference->op);
  divergence.reference_op = reference_op;
  const bool input_differs = contrast_arguments(reference_op, op, deviation, divergence);
  if (reference->dtype != candidate.dtype) {
    divergence.contrasts.push_back(
        {"dtype", std::string(traits(reference->dtype).name), std::string(traits(candidate.dtype).name)});
  }
  divergence.contrasts.push_back({deviation.scale == 1 ? "output" : "output, unscaled",
                                  range_text(reference->min, reference->max, reference->mean, 1),
                                  range_text(candidate.min, candidate.max, candidate.mean, deviation.scale)});
  if (std::isinf(deviation.error)) return {std::move(op), std::move(divergence)};

  constexpr double kSmallestNormalFloat16 = 0x1p-14;
  if (candidate.dtype == DType::kFloat16 && reference->magnitude() * deviation.scale < kSmallestNormalFloat16) {
    divergence.cause = DivergenceCause::kFloat16Underflow;
    divergence.number = reference->magnitude();
  } else if (input_differs) {
    divergence.cause = DivergenceCause::kInput;
  } else {
    const bool is_draw = candidate_trace.kind(*candidate.op) == OpKind::kRandom;
    divergence.cause = is_draw ? DivergenceCause::kRandomDraws : DivergenceCause::kStatistics;
  }
  return {std::move(op), std::move(divergence)};
}

}  // namespace opscope
