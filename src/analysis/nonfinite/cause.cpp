#include "analysis/nonfinite/cause.h"

#include <algorithm>
#include <cmath>

#include "analysis/nonfinite/birth_evidence.h"
#include "analysis/nonfinite/deeper_causes.h"
#include "analysis/nonfinite/operands.h"
#include "analysis/samples/find_samples.h"
#include "base/selection.h"

namespace opscope {
namespace {

using Cause = NonFiniteCause;

bool has_large_input(const BirthEvidence& evidence) {
  return evidence.largest_input() > std::sqrt(traits(evidence.dtype).largest) / 64;
}

// A derivative may overflow beside its singular point, without a zero and without a large gradient.
bool is_near_pole(const BirthEvidence& evidence) {
  const bool divides =
      evidence.meaning.singularity == Singularity::kDivision || evidence.scalar("exponent").value_or(0) < 0;
  return evidence.is_derivative_formula && divides && !evidence.divisor_number() &&
         (!evidence.lineage.is_scaled(*evidence.birth.value) || !has_large_input(evidence));
}

bool overflowed(const BirthEvidence& evidence) {
  if (evidence.fault() != DomainFault::kNone || evidence.find_real([](double x) { return !std::isfinite(x); }))
    return false;
  // Two overflows within one op may cancel to NaN, but only if its inputs were large enough.
  return evidence.output.pos_inf + evidence.output.neg_inf != 0 || has_large_input(evidence);
}

// Of a graph that was captured before the recording, nothing is known: it may have written any tensor on its device.
bool follows_unknown_replay(const Trace& trace, const Birth& birth) {
  return birth.op != nullptr && std::ranges::any_of(trace.ops, [&](const Op& op) {
           return op.id < birth.op->id && trace.meaning(op).role == OpRole::kGraphReplay && op.scalars.empty();
         });
}

Cause explain_outside(const Trace& trace, const Birth& birth) {
  if (birth.provenance == Provenance::kUninitialized) return explain_uninitialized(trace, birth);
  if (follows_unknown_replay(trace, birth)) return {Cause::kUnknownGraphReplay};
  if (is_from_loader(trace, *birth.value) && !trace.skips_ops()) return {Cause::kBadInput};
  // A weight that is read only through a view has no op, and so no step.
  const std::uint64_t step = birth.op != nullptr || trace.ops.empty() ? birth.step : trace.ops.front().step;
  if (trace.skips_steps() && step != 0 && trace.label(*birth.value) != nullptr) return {Cause::kSpoiltEarlier};
  if (trace.skips_steps() && !trace.skips_ops() && (birth.op == nullptr || birth.op->phase != Phase::kForward))
    return {Cause::kUnrecordedStep};
  const bool is_copied =
      birth.reader != nullptr && !birth.reader->outputs.empty() && trace.meaning(*birth.reader).role == OpRole::kCopy;
  const Value* const copy = is_copied ? trace.find_value(birth.reader->outputs.front().value) : nullptr;
  if (const Label* label = trace.label(copy != nullptr ? *copy : *birth.value))
    return {Cause::kBadWeights, std::string(trace.text(label->name))};
  return {(trace.skips_steps() && !trace.is_replay()) || trace.skips_ops() ? Cause::kFilteredOut : Cause::kBadInput};
}

// How the input of a singular function came to lie on its singular point, or beyond it.
std::optional<Cause> explain_singular_input(const BirthEvidence& evidence) {
  const auto input = singular_operand(evidence);
  if (!input) return std::nullopt;
  const OpMeaning& function = evidence.trace.meaning(*evidence.function());
  const bool is_at_one =
      function.singularity == Singularity::kUnitInterval || function.singularity == Singularity::kLogOnePlus;
  if (function.singularity == Singularity::kDivision && input->digest.zero == 0) return std::nullopt;
  if (auto cause = is_at_one ? std::nullopt : find_uninitialized_zeros(evidence.lineage, *input)) return cause;
  auto cause = find_rounding(evidence.lineage, *input, function.singularity);
  if (!cause && !is_at_one) cause = find_cancellation(evidence.lineage, *input);
  if (!cause) return std::nullopt;
  cause->subject = function.singularity == Singularity::kDivision ? "" : function.name;
  cause->range = {input->digest.min, input->digest.max};
  cause->in_derivative = evidence.is_derivative_formula;
  return cause;
}

bool is_born_in_its_op(const Birth& birth) {
  return birth.op != nullptr && birth.value->origin == Origin::kComputed && birth.op->id == birth.value->op;
}

Cause explain_deliberate_inf(const BirthEvidence& evidence) {
  const bool node_is_softmax =
      evidence.forward != nullptr && evidence.trace.meaning(*evidence.forward).has(kHasSoftmax);
  const Birth* const inf = evidence.birth.deliberate_inf;
  const Birth& written = inf != nullptr ? *inf : evidence.birth;
  if (written.op == &evidence.op && !evidence.meaning.has(kWritesConstant)) return {Cause::kInfiniteArgument};
  // It depends on no parameter, as a noise schedule does, and yet nobody meant it.
  if (inf != nullptr && !inf->is_constant && is_born_in_its_op(*inf)) {
    if (const auto cause = explain_singular_input({evidence.lineage, *inf})) return *cause;
  }
  if (evidence.birth.nonfinite_kind != NonFiniteKind::kNan && evidence.op.phase == Phase::kForward)
    return {Cause::kMaskedTarget};
  if (evidence.meaning.has(kHasSoftmax) || (evidence.is_derivative_formula && node_is_softmax))
    return {Cause::kMaskedRow};
  return {written.is_constant ? Cause::kInfiniteConstant : Cause::kInfOfConstants};
}

Cause explain_singular_gradient(const BirthEvidence& evidence) {
  if (const auto cause = find_degenerate_spectrum(evidence)) return *cause;
  if (const auto cause = explain_singular_input(evidence)) return *cause;
  const std::string_view function = evidence.forward != nullptr
                                        ? short_op_name(evidence.trace.name(*evidence.forward))
                                        : evidence.node.substr(0, evidence.node.find("Backward"));
  Cause cause{Cause::kSingularGradient, std::string(function)};
  if (const auto input = singular_operand(evidence)) {
    cause.range = {input->digest.min, input->digest.max};
    cause.has_range = true;
  }
  if (const Op* selection = find_late_selection(evidence)) cause.source = locate(evidence.trace, *selection);
  return cause;
}

Cause explain_fault(const BirthEvidence& evidence, DomainFault fault) {
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  const auto of_input = explain_singular_input(evidence);
  if (fault == DomainFault::kZeroDivisor) {
    // With an epsilon that float16 can hold, a gradient of zeros would have done no harm.
    const bool is_half_update = evidence.op.phase == Phase::kOptimizer && evidence.dtype == DType::kFloat16;
    const bool lost_epsilon = of_input && of_input->kind == Cause::kLostEpsilon;
    if (const auto cause = lost_epsilon ? std::nullopt : find_zero_gradient(evidence)) return *cause;
    if (is_half_update && (lost_epsilon || !of_input))
      return {.kind = Cause::kOptimizerEpsilon, .dtype = evidence.dtype};
    return of_input.value_or(Cause{.kind = Cause::kDivisionByZero, .dtype = evidence.dtype});
  }
  if (of_input) return *of_input;
  if (fault == DomainFault::kLogOfZero) return {Cause::kLogOfZero};
  const Digest& input =
      evidence.meaning.singularity == Singularity::kPower ? evidence.inputs.front() : evidence.inputs.back();
  return {.kind = Cause::kOutOfDomain, .subject = std::string(evidence.meaning.name), .range = {input.min, input.max}};
}

// The first and the last finite loss up to this op, if the loss has grown for more than one step.
std::optional<std::pair<double, double>> runaway_loss(const BirthEvidence& evidence) {
  std::vector<double> losses;
  for (const Mark& mark : evidence.trace.marks) {
    if (mark.after_op >= evidence.op.id || mark.kind == MarkKind::kLossScale) break;
    const Value* const value = mark.kind == MarkKind::kLoss ? evidence.trace.find_value(mark.value) : nullptr;
    const auto loss = value != nullptr ? evidence.trace.digest(*value) : std::nullopt;
    if (loss && loss->count == 1 && loss->finite() == 1) losses.push_back(loss->mean);
  }
  if (losses.size() < 3) return std::nullopt;
  const double start = std::max(1.0, std::abs(losses.front()));
  const bool has_grown = std::abs(losses.back()) > 1000 * start && std::abs(losses[losses.size() - 2]) > 10 * start;
  return has_grown ? std::optional(std::pair(losses.front(), losses.back())) : std::nullopt;
}

Cause explain_overflow(const BirthEvidence& evidence) {
  const DTypeTraits& type = traits(evidence.dtype);
  if (const auto cause = find_uninitialized_size(evidence)) return *cause;
  if (const auto trend = runaway_loss(evidence))
    return {.kind = Cause::kRunawayLoss, .dtype = evidence.dtype, .range = *trend};
  const auto is_mask_value = [&](double x) { return x < -std::min(1e8, type.largest * 0.99); };
  const bool has_mask_value =
      evidence.find_real(is_mask_value) != nullptr || std::ranges::any_of(evidence.inputs, [&](const Digest& input) {
        return is_mask_value(input.min) && input.max < -input.min / 100;
      });
  // Weights that have blown up are as large in both directions.
  const bool has_blown_up =
      std::ranges::any_of(evidence.inputs, [&](const Digest& input) { return is_mask_value(-input.max); });
  if (has_mask_value && !has_blown_up && evidence.output.pos_inf == 0 && evidence.op.phase == Phase::kForward)
    return {.kind = Cause::kMaskOverflow, .dtype = evidence.dtype};
  const bool is_exponential = evidence.meaning.role == OpRole::kExponential;
  return {.kind = is_exponential ? Cause::kExponentialOverflow : Cause::kOverflow, .dtype = evidence.dtype};
}

Cause explain_kernel(const BirthEvidence& evidence) {
  if (const auto trend = runaway_loss(evidence); trend && overflowed(evidence))
    return {.kind = Cause::kRunawayLoss, .dtype = evidence.dtype, .range = *trend};
  return {evidence.trace.kind(evidence.op) == OpKind::kHiddenKernel ? Cause::kHiddenKernel : Cause::kKernel};
}

std::optional<Cause> explain_loss_function(const BirthEvidence& evidence) {
  const OpRole role = evidence.meaning.role;
  const bool is_nan = evidence.birth.nonfinite_kind == NonFiniteKind::kNan;
  if (role == OpRole::kNllLoss && is_nan) return Cause{Cause::kNoLabels};
  if (role == OpRole::kCtcLoss) return Cause{Cause::kImpossibleAlignment};
  if (std::ranges::any_of(evidence.inputs, [](const Digest& input) { return input.count == 0; }))
    return Cause{Cause::kEmptyReduction};
  if (role == OpRole::kVariance && is_nan && !evidence.inputs.empty() &&
      evidence.inputs.front().count == evidence.output.count)
    return Cause{Cause::kSingleSample};
  return std::nullopt;
}

}  // namespace

bool is_overflow(const Lineage& lineage, const Birth& birth) {
  // What happens inside compiled code cannot be seen, so it gets the benefit of the doubt.
  return birth.provenance == Provenance::kComputed && birth.deliberate_inf == nullptr &&
         (lineage.trace().meaning(*birth.op).is_compiled() || overflowed({lineage, birth}));
}

NonFiniteCause explain(const Lineage& lineage, const Birth& birth) {
  if (!is_born_in_its_op(birth)) return explain_outside(lineage.trace(), birth);
  const BirthEvidence evidence(lineage, birth);
  if (std::ranges::any_of(birth.op->inputs,
                          [&](const Port& port) { return evidence.trace.find_value(port.value) == nullptr; })) {
    return {Cause::kDroppedInput};
  }
  if (evidence.trace.kind(evidence.op) == OpKind::kCollective) return {Cause::kOtherRank};
  if (evidence.meaning.role == OpRole::kGraphReplay) return {Cause::kGraphReplay};
  if (evidence.meaning.is_compiled()) return {Cause::kCompiledRegion};
  if (const Scalar* nan = evidence.find_real([](double x) { return std::isnan(x); }))
    return {Cause::kNanArgument, std::string(evidence.trace.slot_name(evidence.op, nan->slot))};
  if (evidence.meaning.role == OpRole::kKernel) return explain_kernel(evidence);
  if (birth.deliberate_inf != nullptr || evidence.find_real([](double x) { return std::isinf(x); }) != nullptr) {
    return explain_deliberate_inf(evidence);
  }
  if (const auto cause = explain_loss_function(evidence)) return *cause;
  if (const DomainFault fault = evidence.fault(); fault != DomainFault::kNone) return explain_fault(evidence, fault);
  if (evidence.meaning.role == OpRole::kOptimizerUpdate && evidence.scalar("eps") &&
      birth.nonfinite_kind == NonFiniteKind::kNan) {
    return explain_fault(evidence, DomainFault::kZeroDivisor);
  }
  if (overflowed(evidence) && !is_near_pole(evidence)) return explain_overflow(evidence);
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  return {Cause::kUnknown};
}

}  // namespace opscope
