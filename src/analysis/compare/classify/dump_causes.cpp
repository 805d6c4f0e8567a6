#include "analysis/compare/classify/dump_causes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

// Of a Digest or a LoggedTensor.
std::string range_text(const auto& tensor, double scale) {
  return fmt::format("{:.4g} to {:.4g}, mean {:.3g}", tensor.min / scale, tensor.max / scale, tensor.mean / scale);
}

std::vector<Contrast> contrast_scalars(const OpSummary& reference, const OpSummary& candidate) {
  std::vector<Contrast> contrasts;
  for (const ScalarSummary& scalar : candidate.scalars) {
    const auto other = std::ranges::find(reference.scalars, scalar.slot, &ScalarSummary::slot);
    if (other != reference.scalars.end()) contrasts.push_back({scalar.slot, other->items_text(), scalar.items_text()});
  }
  return contrasts;
}

// Returns whether any differs already.
bool contrast_inputs(const DumpPairs& pairs, const Op& reference, const Op& candidate, const OutputError& output,
                     std::vector<Contrast>& contrasts) {
  const Trace& their_trace = pairs.reference.trace;
  const Trace& our_trace = pairs.candidate.trace;
  const std::size_t before = contrasts.size();
  for (const Port& port : candidate.inputs) {
    const std::string_view slot = our_trace.slot_name(candidate, port.slot);
    const auto other = std::ranges::find_if(reference.inputs, [&](const Port& one) {
      return one.item == port.item && their_trace.slot_name(reference, one.slot) == slot;
    });
    const Value* const theirs = other != reference.inputs.end() ? their_trace.find_value(other->value) : nullptr;
    const Value* const ours = our_trace.find_value(port.value);
    if (theirs == nullptr || ours == nullptr) continue;
    const auto difference = measure_least_difference(their_trace, *theirs, our_trace, *ours, output.scale);
    if (!difference || difference->error <= output.allowed) continue;
    contrasts.push_back({fmt::format("input {}", slot), range_text(their_trace.digest(*theirs).value_or(Digest{}), 1),
                         range_text(our_trace.digest(*ours).value_or(Digest{}), difference->scale)});
  }
  return contrasts.size() != before;
}

DivergenceCause cause_of_nonfinite(const LoggedTensor& candidate) {
  if (!candidate.has_nonfinite()) return DivergenceCause::kNonFiniteInReference;
  const bool is_overflow = candidate.dtype == DType::kFloat16 && !candidate.has_nan;
  return is_overflow ? DivergenceCause::kFloat16Overflow : DivergenceCause::kNonFiniteInCandidate;
}

}  // namespace

Finding make_dump_finding(const DumpPairs& pairs, const DumpErrors& errors, const DumpSuspect& suspect) {
  const LoggedTensor& ours = pairs.candidate.outputs[suspect.output];
  const LoggedTensor* const theirs = pairs.partners[suspect.output].output;
  const OutputError& output = errors.outputs[suspect.measured_at];
  OpSummary op = summarize(pairs.candidate.trace, *ours.op);
  Divergence divergence{
      .cause = cause_of_nonfinite(ours), .error = output.error, .expected = output.allowed, .excuse = suspect.excuse};
  if (theirs == nullptr) return {std::move(op), std::move(divergence)};

  std::vector<Contrast>& contrasts = divergence.contrasts;
  contrasts = contrast_scalars(divergence.reference_op.emplace(summarize(pairs.reference.trace, *theirs->op)), op);
  const bool input_differs = contrast_inputs(pairs, *theirs->op, *ours.op, output, contrasts);
  if (theirs->dtype != ours.dtype)
    contrasts.push_back({"dtype", std::string(traits(theirs->dtype).name), std::string(traits(ours.dtype).name)});
  contrasts.push_back(
      {output.scale == 1 ? "output" : "output, unscaled", range_text(*theirs, 1), range_text(ours, output.scale)});
  drop_equal(contrasts);
  if (std::isinf(output.error)) return {std::move(op), std::move(divergence)};

  if (ours.dtype == DType::kFloat16 && theirs->magnitude() * output.scale < least_normal_of(ours.dtype)) {
    divergence.cause = DivergenceCause::kFloat16Underflow;
    divergence.number = theirs->magnitude();
  } else if (input_differs) {
    divergence.cause = DivergenceCause::kInput;
  } else {
    const bool is_draw = pairs.candidate.trace.kind(*ours.op) == OpKind::kRandom;
    divergence.cause = is_draw ? DivergenceCause::kRandomDraws : DivergenceCause::kStatistics;
  }
  return {std::move(op), std::move(divergence)};
}

Consequence consequence_in(const DumpPairs& pairs, const DumpErrors& errors, std::size_t output) {
  const Trace& trace = pairs.candidate.trace;
  const LoggedTensor& own = pairs.candidate.outputs[output];
  const Label* const label = trace.label(*own.value);
  return {label != nullptr ? Subject{Subject::kTensor, std::string(trace.text(label->name))}
                           : Subject{Subject::kOutputOfOp, std::string(trace.name(*own.op))},
          own.op->step, errors.outputs[output].error};
}

}  // namespace opscope
