#include "analysis/nonfinite/cause.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/selection.h"

namespace opscope {
namespace {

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
  if (evidence.birth.flaw == Flaw::kNan && base.min < 0) return Fault::kOutOfDomain;
  return base.zero != 0 && evidence.scalar("exponent").value_or(evidence.inputs.back().min) < 0 ? Fault::kZeroDivisor
                                                                                                : Fault::kNone;
}

Fault fault_of(const Evidence& evidence) {
  if (evidence.inputs.empty()) return Fault::kNone;
  const Digest& last = evidence.inputs.back();
  const bool is_nan = evidence.birth.flaw == Flaw::kNan;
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

Cause explain_outside(const Trace& trace, const Birth& birth) {
  if (birth.nature == Nature::kUninitialized) {
    return {"uninitialized", "Memory from this allocation was read before any recorded op had written it.",
            "Initialise it (torch.zeros, nn.init). If a compiled kernel or an extension fills it, look there."};
  }
  if (trace.skips_steps() && birth.step != 0 && trace.label(*birth.value) != nullptr) {
    return {"not_recorded", "The weights were spoilt in an earlier step, which was not recorded.",
            "`opscope show --summary` has each step's loss. Record the steps before it turns non-finite with --steps."};
  }
  if (trace.skips_steps() && !trace.skips_ops() && (birth.op == nullptr || birth.op->phase != Phase::kForward)) {
    return {"not_recorded", "It was born in or just before this step, whose ops were not recorded.",
            "Record this step and the two before it with --steps."};
  }
  const bool is_copied =
      birth.reader != nullptr && !birth.reader->outputs.empty() && trace.meaning(*birth.reader).role == OpRole::kCopy;
  const Value* const copy = is_copied ? trace.find_value(birth.reader->outputs.front().value) : nullptr;
  if (const Label* label = trace.label(copy != nullptr ? *copy : *birth.value)) {
    return {"bad_weights",
            fmt::format("{} was already non-finite when it was first read.",
                        label->name != 0 ? trace.text(label->name) : "A parameter"),
            "Check the checkpoint that it was loaded from, or record the steps before this one."};
  }
  if (!trace.filters().empty()) {
    return {"not_recorded", "The tensor comes from the data, or from an op or step that the filters left out.",
            "Record again with wider filters."};
  }
  return {"bad_input",
          "No recorded op made it: it was in the data already, or was written through NumPy, a DataLoader worker or "
          "a compiled kernel.",
          "Check the source of this tensor with isfinite(), and drop or impute the bad samples."};
}

Cause explain_deliberate_inf(const Evidence& evidence) {
  const bool node_is_softmax =
      evidence.forward != nullptr && evidence.trace.meaning(*evidence.forward).has(kHasSoftmax);
  const Birth* const inf = evidence.birth.deliberate_inf;
  const Birth& written = inf != nullptr ? *inf : evidence.birth;
  if (written.op == &evidence.op && !evidence.meaning.has(kWritesConstant)) {
    return {"infinite_argument", "A number that it is given is infinite.", "Check the code that computes that number."};
  }
  if (evidence.birth.flaw != Flaw::kNan && evidence.op.phase == Phase::kForward) {
    return {"masked_target", "A position that was masked with Inf takes part in the loss.",
            "Keep masked positions out of the targets and of label smoothing, or mask with a large finite number."};
  }
  if (evidence.meaning.has(kHasSoftmax) || (evidence.is_derivative_formula && node_is_softmax)) {
    return {"masked_row", "A whole row is masked with -Inf, so there is nothing left to normalise: 0/0.",
            "Leave each row one visible position (left padding under a causal mask does not), or mask with "
            "torch.finfo(dtype).min."};
  }
  if (!written.is_constant) {
    return {"infinite_constant",
            "An Inf that depends on no parameter met arithmetic that is undefined for it, such as 0 * Inf.",
            "If that Inf is an accident, such as a division by zero or an overflow, fix it there. Otherwise replace it "
            "before this op."};
  }
  return {"infinite_constant",
          "A deliberate Inf met arithmetic that is undefined for it, such as 0 * Inf or Inf - Inf.",
          "Replace the Inf with masked_fill or torch.where before this op, or use a large finite number."};
}

Cause explain_singular_gradient(const Evidence& evidence) {
  const std::string_view function = evidence.forward != nullptr
                                        ? short_op_name(evidence.trace.name(*evidence.forward))
                                        : evidence.node.substr(0, evidence.node.find("Backward"));
  const bool is_zero_by_zero =
      evidence.birth.flaw == Flaw::kNan && evidence.meaning.singularity == Singularity::kDivision;
  return {
      "singular_gradient",
      fmt::format(
          "The derivative of {} is infinite or undefined at some of its inputs.{}", function,
          is_zero_by_zero ? " A zero gradient, as from a branch of torch.where not taken, does not save it: 0/0." : ""),
      fmt::format("Keep the input of {} off the singular point: add an epsilon, clamp it, or mask it before the "
                  "op rather than after.",
                  function)};
}

Cause explain_fault(const Evidence& evidence, Fault fault) {
  const bool is_half = evidence.dtype == DType::kFloat16;
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  if (fault == Fault::kZeroDivisor && evidence.op.phase == Phase::kOptimizer && is_half) {
    return {"optimizer_epsilon",
            "The update divides by zero: in float16, small squares and an eps below 6e-8 round to 0.",
            "Keep the parameters in float32 and use autocast, or use bfloat16, or raise eps to about 1e-4."};
  }
  if (fault == Fault::kZeroDivisor) {
    return {"division_by_zero", "The divisor is zero in some elements.",
            fmt::format("Clamp the divisor or add an epsilon{}, or leave out the empty or constant case.",
                        is_half ? " (float16 rounds one below 6e-8 to zero)" : "")};
  }
  if (fault == Fault::kLogOfZero) {
    return {"log_of_zero", "It takes the logarithm of zero.",
            "Work from logits (log_softmax, logsigmoid), or clamp the argument. An epsilon added next to 1 is lost "
            "in rounding."};
  }
  const Digest& input =
      evidence.meaning.singularity == Singularity::kPower ? evidence.inputs.front() : evidence.inputs.back();
  return {"out_of_domain",
          fmt::format("{} is not finite for some of its inputs, which run from {:.9g} to {:.9g}.",
                      evidence.meaning.name, input.min, input.max),
          "Clamp the input to the inside of the function's domain, or find out why it has left it."};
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
  if (const auto trend = runaway_loss(evidence)) {
    return {"divergence",
            fmt::format("Training diverged until {} overflowed: the loss had grown from {:.3g} to {:.3g}.", type.name,
                        trend->first, trend->second),
            "Lower the learning rate or warm it up, clip the gradients, and normalise the inputs."};
  }
  const auto is_mask_value = [&](double x) { return x < -std::min(1e8, type.largest * 0.99); };
  const bool has_mask_value =
      evidence.find_real(is_mask_value) != nullptr || std::ranges::any_of(evidence.inputs, [&](const Digest& input) {
        return is_mask_value(input.min) && input.max < -input.min / 100;
      });
  if (has_mask_value && evidence.output.pos_inf == 0 && evidence.op.phase == Phase::kForward) {
    return {"mask_overflow", fmt::format("A large negative mask value overflowed {} and became -Inf.", type.name),
            "Apply one combined mask with masked_fill and torch.finfo(dtype).min, in the type of the scores."};
  }
  const std::string explanation =
      fmt::format("The result does not fit {}, whose largest value is {:.5g}.", type.name, type.largest);
  if (evidence.meaning.role == OpRole::kExponential) {
    return {evidence.dtype == DType::kFloat16 ? "fp16_overflow" : "overflow",
            fmt::format("{} exp overflows above {:.3g}.", explanation, std::log(type.largest)),
            "Subtract the maximum first, clamp the exponent, or use sigmoid, softplus or logsumexp."};
  }
  if (evidence.dtype == DType::kFloat16) {
    return {"fp16_overflow", explanation,
            "Use bfloat16, or run this part in float32 (autocast(enabled=False)), or scale its inputs down."};
  }
  return {"overflow", explanation,
          "Find out why its inputs are so large: check the learning rate and the data's scale."};
}

std::optional<Cause> explain_loss_function(const Evidence& evidence) {
  const OpRole role = evidence.meaning.role;
  if (role == OpRole::kNllLoss && evidence.birth.flaw == Flaw::kNan) {
    return Cause{"no_labels", "Every label in the batch is ignored or has weight zero, so the mean is 0/0.",
                 "Skip such batches, check truncation and masking, or sum the loss and divide by a clamped count."};
  }
  if (role == OpRole::kCtcLoss) {
    return Cause{"impossible_alignment", "An input is too short to be aligned with its target.",
                 "Drop such samples, or pass zero_infinity=True."};
  }
  if (std::ranges::any_of(evidence.inputs, [](const Digest& input) { return input.count == 0; })) {
    return Cause{"empty_reduction", "It reduces an empty tensor: 0/0.",
                 "Skip the term when nothing is selected, or sum and divide by a clamped count."};
  }
  if (role == OpRole::kVariance && evidence.birth.flaw == Flaw::kNan && !evidence.inputs.empty() &&
      evidence.inputs.front().count == evidence.output.count) {
    return Cause{"single_sample", "The unbiased variance of one element is 0/0.",
                 "Pass correction=0, or drop batches of one."};
  }
  return std::nullopt;
}

}  // namespace

bool is_overflow(const Lineage& lineage, const Birth& birth) {
  // What happens inside compiled code cannot be seen, so it gets the benefit of the doubt.
  return birth.nature == Nature::kComputed && birth.deliberate_inf == nullptr &&
         (lineage.trace().meaning(*birth.op).is_compiled() || overflowed({lineage, birth}));
}

Cause explain(const Lineage& lineage, const Birth& birth) {
  if (birth.op == nullptr || birth.value->origin != Origin::kComputed || birth.op->id != birth.value->op) {
    return explain_outside(lineage.trace(), birth);
  }
  const Evidence evidence(lineage, birth);
  if (std::ranges::any_of(birth.op->inputs,
                          [&](const Port& port) { return evidence.trace.find_value(port.value) == nullptr; })) {
    return {"not_recorded",
            "An input comes from a step that was dropped or not read, and may have been non-finite already.",
            "Widen --steps, or record with a larger --max-size or with --stop-on-nan."};
  }
  if (evidence.trace.kind(evidence.op) == OpKind::kCollective) {
    return {"other_rank", "It arrived from another process.", "Diagnose the recordings of all ranks together."};
  }
  if (lineage.trace().meaning(*birth.op).is_compiled()) {
    return {"compiled_region", "It was born inside code that torch.compile generated, which is recorded as one op.",
            "Record again with --eager to see the line."};
  }
  if (const Scalar* nan = evidence.find_real([](double x) { return std::isnan(x); })) {
    return {"nan_argument",
            fmt::format("Its argument '{}' is the number NaN.", evidence.trace.slot_name(evidence.op, nan->slot)),
            "Check the code that computes that number. If NaN marks missing values, mask them before the model and the "
            "loss."};
  }
  if (birth.deliberate_inf != nullptr || evidence.find_real([](double x) { return std::isinf(x); }) != nullptr) {
    return explain_deliberate_inf(evidence);
  }
  if (const auto cause = explain_loss_function(evidence)) return *cause;
  if (const Fault fault = fault_of(evidence); fault != Fault::kNone) return explain_fault(evidence, fault);
  if (evidence.meaning.role == OpRole::kOptimizerUpdate && evidence.scalar("eps") && birth.flaw == Flaw::kNan) {
    return explain_fault(evidence, Fault::kZeroDivisor);
  }
  if (overflowed(evidence)) return explain_overflow(evidence);
  if (evidence.is_derivative_formula) return explain_singular_gradient(evidence);
  return {"unknown", "The op made it from inputs that were finite, as far as they have statistics.",
          "Look for zeros, extremes or a degenerate case among the inputs above."};
}

}  // namespace opscope
