#include "analysis/nonfinite/cause.h"

#include <algorithm>
#include <cmath>

#include "base/selection.h"

namespace opscope {
namespace {

using Cause = NonFiniteCause;

enum class Fault : std::uint8_t { kNone, kZeroDivisor, kLogOfZero, kOutOfDomain };

// The op behind a birth, with the statistics of what went in.
struct Evidence {
  Evidence(const Lineage& lineage, const Birth& born)
      : trace(lineage.trace()),
        birth(born),
        op(*born.op),
        meaning(trace.meaning(op)),
        dtype(trace.layout(*born.value).dtype),
        output(trace.digest(*born.value).value_or(Digest{})) {
    for (const Value* input : lineage.inputs_of(op, born.item)) {
      if (const auto digest = trace.digest(*input)) inputs.push_back(*digest);
    }
    if (const Node* found = trace.find_node(op.node)) {
      node = trace.text(found->name);
      forward = trace.find_op(found->forward_op);
      is_derivative_formula = found->forward_stack == op.stack;
    }
  }

  std::optional<double> scalar(std::string_view slot) const {
    for (const Scalar& candidate : op.scalars) {
      const bool is_mine = candidate.item == 0 || birth.item == 0 || candidate.item == birth.item;
      if (is_mine && candidate.kind != ScalarKind::kText && trace.slot_name(op, candidate.slot) == slot) {
        return candidate.number();
      }
    }
    return std::nullopt;
  }

  template <class Test>
  const Scalar* find_real(const Test& test) const {
    const auto found = std::ranges::find_if(op.scalars, [&](const Scalar& candidate) {
      return candidate.kind == ScalarKind::kReal && test(candidate.number());
    });
    return found == op.scalars.end() ? nullptr : &*found;
  }

  double largest_input() const {
    double largest = 0;
    for (const Digest& input : inputs) largest = std::max({largest, -input.min, input.max});
    return largest;
  }

  const Trace& trace;
  const Birth& birth;
  const Op& op;
  const OpMeaning& meaning;
  DType dtype;
  Digest output;
  std::vector<Digest> inputs;
  std::string_view node;
  const Op* forward = nullptr;         // that made the node
  bool is_derivative_formula = false;  // torch's own, rather than the user's backward, hook or recomputation
};

Fault power_fault(const Evidence& evidence) {
  if (evidence.scalar("self")) return Fault::kNone;
  const Digest& base = evidence.inputs.front();
  if (evidence.birth.nonfinite_kind == NonFiniteKind::kNan && base.min < 0) return Fault::kOutOfDomain;
  return base.zero != 0 && evidence.scalar("exponent").value_or(evidence.inputs.back().min) < 0 ? Fault::kZeroDivisor
                                                                                                : Fault::kNone;
}

Fault fault_of(const Evidence& evidence) {
  if (evidence.inputs.empty()) return Fault::kNone;
  const Digest& last = evidence.inputs.back();
  const bool is_nan = evidence.birth.nonfinite_kind == NonFiniteKind::kNan;
  switch (evidence.meaning.singularity) {
    case Singularity::kDivision: {
      auto number = evidence.scalar("other");
      if (!number) number = evidence.scalar("scalar");
      if (!number) number = evidence.scalar("scalars");
      const bool divides_by_number = number && evidence.meaning.role != OpRole::kAddQuotient;
      return (divides_by_number ? *number == 0 : last.zero != 0) ? Fault::kZeroDivisor : Fault::kNone;
    }
    case Singularity::kLogarithm:
    case Singularity::kLogOnePlus: return is_nan ? Fault::kOutOfDomain : Fault::kLogOfZero;
    case Singularity::kInverseRoot: return is_nan ? Fault::kOutOfDomain : Fault::kZeroDivisor;
    case Singularity::kRoot:
    case Singularity::kUnitInterval: return Fault::kOutOfDomain;
    case Singularity::kPower: return power_fault(evidence);
    default: return Fault::kNone;
  }
}

bool overflowed(const Evidence& evidence) {
  if (fault_of(evidence) != Fault::kNone || evidence.find_real([](double x) { return !std::isfinite(x); }))
    return false;
  // Two overflows within one op may cancel to NaN, but only if its inputs were large enough.
  const bool could_overflow = evidence.largest_input() > std::sqrt(traits(evidence.dtype).largest) / 64;
  return evidence.output.pos_inf + evidence.output.neg_inf != 0 || could_overflow;
}

// Of a graph that was captured before the recording, nothing is known: it may have written any tensor on its device.
bool follows_unknown_replay(const Trace& trace, const Birth& birth) {
  return birth.op != nullptr && std::ranges::any_of(trace.ops, [&](const Op& op) {
           return op.id < birth.op->id && trace.meaning(op).role == OpRole::kGraphReplay && op.scalars.empty();
         });
}

Cause explain_outside(const Trace& trace, const Birth& birth) {
  if (birth.provenance == Provenance::kUninitialized) return {Cause::kUninitialized};
  if (follows_unknown_replay(trace, birth)) return {Cause::kUnknownGraphReplay};
  if (trace.skips_steps() && birth.step != 0 && trace.label(*birth.value) != nullptr) return {Cause::kSpoiltEarlier};
  if (trace.skips_steps() && !trace.skips_ops() && (birth.op == nullptr || birth.op->phase != Phase::kForward))
    return {Cause::kUnrecordedStep};
  const bool is_copied =
      birth.reader != nullptr && !birth.reader->outputs.empty() && trace.meaning(*birth.reader).role == OpRole::kCopy;
  const Value* const copy = is_copied ? trace.find_value(birth.reader->outputs.front().value) : nullptr;
  if (const Label* label = trace.label(copy != nullptr ? *copy : *birth.value))
    return {Cause::kBadWeights, std::string(trace.text(label->name))};
  return {trace.skips_steps() || trace.skips_ops() ? Cause::kFilteredOut : Cause::kBadInput};
}

Cause explain_deliberate_inf(const Evidence& evidence) {
  const bool node_is_softmax =
      evidence.forward != nullptr && evidence.trace.meaning(*evidence.forward).has(kHasSoftmax);
  const Birth* const inf = evidence.birth.deliberate_inf;
  const Birth& written = inf != nullptr ? *inf : evidence.birth;
  if (written.op == &evidence.op && !evidence.meaning.has(kWritesConstant)) return {Cause::kInfiniteArgument};
  if (evidence.birth.nonfinite_kind != NonFiniteKind::kNan && evidence.op.phase == Phase::kForward)
    return {Cause::kMaskedTarget};
  if (evidence.meaning.has(kHasSoftmax) || (evidence.is_derivative_formula && node_is_softmax))
    return {Cause::kMaskedRow};
  return {written.is_constant ? Cause::kInfiniteConstant : Cause::kInfOfConstants};
}

Cause explain_singular_gradient(const Evidence& evidence) {
  const std::string_view function = evidence.forward != nullptr
                                        ? short_op_name(evidence.trace.name(*evidence.forward))
                                        : evidence.node.substr(0, evidence.node.find("Backward"));
  const bool is_zero_by_zero =
      evidence.birth.nonfinite_kind == NonFiniteKind::kNan && evidence.meaning.singularity == Singularity::kDivision;
  return {is_zero_by_zero ? Cause::kZeroOverZeroGradient : Cause::kSingularGradient, std::string(function)};
}

Cause explain_fault(const Evidence& evidence, Fault fault) {
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  if (fault == Fault::kZeroDivisor) {
    const bool is_epsilon = evidence.op.phase == Phase::kOptimizer && evidence.dtype == DType::kFloat16;
    return {.kind = is_epsilon ? Cause::kOptimizerEpsilon : Cause::kDivisionByZero, .dtype = evidence.dtype};
  }
  if (fault == Fault::kLogOfZero) return {Cause::kLogOfZero};
  const Digest& input =
      evidence.meaning.singularity == Singularity::kPower ? evidence.inputs.front() : evidence.inputs.back();
  return {.kind = Cause::kOutOfDomain, .subject = std::string(evidence.meaning.name), .range = {input.min, input.max}};
}

// The first and the last finite loss up to this op, if the loss has grown for more than one step.
std::optional<std::pair<double, double>> runaway_loss(const Evidence& evidence) {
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

Cause explain_overflow(const Evidence& evidence) {
  const DTypeTraits& type = traits(evidence.dtype);
  if (const auto trend = runaway_loss(evidence))
    return {.kind = Cause::kRunawayLoss, .dtype = evidence.dtype, .range = *trend};
  const auto is_mask_value = [&](double x) { return x < -std::min(1e8, type.largest * 0.99); };
  const bool has_mask_value =
      evidence.find_real(is_mask_value) != nullptr || std::ranges::any_of(evidence.inputs, [&](const Digest& input) {
        return is_mask_value(input.min) && input.max < -input.min / 100;
      });
  if (has_mask_value && evidence.output.pos_inf == 0 && evidence.op.phase == Phase::kForward)
    return {.kind = Cause::kMaskOverflow, .dtype = evidence.dtype};
  const bool is_exponential = evidence.meaning.role == OpRole::kExponential;
  return {.kind = is_exponential ? Cause::kExponentialOverflow : Cause::kOverflow, .dtype = evidence.dtype};
}

Cause explain_kernel(const Evidence& evidence) {
  if (const auto trend = runaway_loss(evidence); trend && overflowed(evidence))
    return {.kind = Cause::kRunawayLoss, .dtype = evidence.dtype, .range = *trend};
  return {evidence.trace.kind(evidence.op) == OpKind::kHiddenKernel ? Cause::kHiddenKernel : Cause::kKernel};
}

std::optional<Cause> explain_loss_function(const Evidence& evidence) {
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
  if (birth.op == nullptr || birth.value->origin != Origin::kComputed || birth.op->id != birth.value->op) {
    return explain_outside(lineage.trace(), birth);
  }
  const Evidence evidence(lineage, birth);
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
  if (const Fault fault = fault_of(evidence); fault != Fault::kNone) return explain_fault(evidence, fault);
  if (evidence.meaning.role == OpRole::kOptimizerUpdate && evidence.scalar("eps") &&
      birth.nonfinite_kind == NonFiniteKind::kNan) {
    return explain_fault(evidence, Fault::kZeroDivisor);
  }
  if (overflowed(evidence)) return explain_overflow(evidence);
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  return {Cause::kUnknown};
}

}  // namespace opscope
