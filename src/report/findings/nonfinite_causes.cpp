#include <fmt/format.h>

#include <cmath>

#include "report/findings/kinds.h"
#include "report/findings/nonfinite_sources.h"
#include "report/op_text.h"

namespace opscope::words {
namespace {

using Cause = NonFiniteCause;

CauseWords overflow_words(const Cause& cause) {
  const DTypeTraits& type = traits(cause.dtype);
  const bool is_half = cause.dtype == DType::kFloat16;
  const std::string_view name = is_half ? "fp16_overflow" : "overflow";
  const std::string explanation =
      fmt::format("The result does not fit {}, whose largest value is {:.5g}.", type.name, type.largest);
  if (cause.kind == Cause::kExponentialOverflow) {
    return {name, fmt::format("{} exp overflows above {:.3g}.", explanation, std::log(type.largest)),
            "Subtract the maximum first, clamp the exponent, or use sigmoid, softplus or logsumexp."};
  }
  return {name, explanation,
          is_half ? "Use bfloat16, or run this part in float32 (autocast(enabled=False)), or scale its inputs down."
                  : "Find out why its inputs are so large: check the learning rate and the data's scale."};
}

CauseWords cause_words(const Cause& cause, std::uint64_t step, bool is_nan) {
  switch (cause.kind) {
    case Cause::kUnknown: break;
    case Cause::kUninitialized:
    case Cause::kUninitializedFinite: return uninitialized_words(cause);
    case Cause::kBadWeights:
      return {
          "bad_weights",
          fmt::format("{} was already non-finite when it was first read.",
                      cause.subject.empty() ? "A parameter" : cause.subject),
          "Check the checkpoint that it was loaded from, and that it was initialised if it came from torch.empty or "
          "to_empty. Or record the steps before this one."};
    case Cause::kBadInput:
      return {"bad_input",
              "No recorded op made it: it was in the data already, or was written through NumPy, a DataLoader worker "
              "or a compiled kernel.",
              "Check the source of this tensor with isfinite(), and drop or impute the bad samples."};
    case Cause::kOtherRank:
      return {"other_rank", "It arrived from another process.", "Diagnose the recordings of all ranks together."};
    case Cause::kCompiledRegion:
      return {"compiled_region", "It was born inside code that torch.compile generated, which is recorded as one op.",
              "Record again with --eager to see the line."};
    case Cause::kGraphReplay:
      return {"graph_replay",
              "It was born inside a CUDA graph, whose replay is recorded as one op, in any of its phases.",
              "Record again with the program's CUDA graphs turned off to see the line."};
    case Cause::kUnknownGraphReplay:
      return {"graph_replay",
              "No recorded op made it. It came with the data, or from a CUDA graph that was captured before the "
              "recording began.",
              "Record again with the program's CUDA graphs turned off to see the line."};
    case Cause::kKernel:
      return {"kernel", "This kernel wrote it, and no recorded op had passed one to it.",
              "Look in the kernel for exp of a large number, a division by zero, a masked load without `other`, or "
              "elements that it never stores."};
    case Cause::kHiddenKernel:
      return {
          "kernel",
          "It appeared within this call without a recorded op: a kernel that got a pointer wrote it, or memory that "
          "was allocated for one was never written.",
          "Look in the kernel for an overflow, a division by zero, or elements that it never stores."};
    case Cause::kNanArgument:
      return {"nan_argument", fmt::format("Its argument '{}' is the number NaN.", cause.subject),
              "Check the code that computes that number. If NaN marks missing values, mask them before the model and "
              "the loss."};
    case Cause::kInfiniteArgument:
      return {"infinite_argument", "A number that it is given is infinite.",
              "Check the code that computes that number."};
    case Cause::kMaskedTarget:
      return {"masked_target", "A position that was masked with Inf takes part in the loss.",
              "Keep masked positions out of the targets and of label smoothing, or mask with a large finite number."};
    case Cause::kMaskedRow:
      return {"masked_row", "A whole row is masked with -Inf, so there is nothing left to normalise: 0/0.",
              "Leave each row one visible position (left padding under a causal mask does not), or mask with "
              "torch.finfo(dtype).min."};
    case Cause::kInfiniteConstant:
      return {"infinite_constant",
              "A deliberate Inf met arithmetic that is undefined for it, such as 0 * Inf or Inf - Inf.",
              "Replace the Inf with masked_fill before this op, or use a large finite number."};
    case Cause::kInfOfConstants:
      return {"infinite_constant",
              "An Inf that depends on no parameter met arithmetic that is undefined for it, such as 0 * Inf.",
              "If that Inf is an accident, such as a division by zero or an overflow, fix it there. Otherwise replace "
              "it before this op."};
    case Cause::kSingularGradient: return singular_gradient_words(cause);
    case Cause::kCancellation: return cancellation_words(cause);
    case Cause::kRoundedByCast:
    case Cause::kRoundedResult:
    case Cause::kLostEpsilon:
    case Cause::kUnderflow: return rounding_words(cause);
    case Cause::kRepeatedSingularValues:
    case Cause::kRepeatedEigenvalues:
    case Cause::kZeroSingularValue: return spectrum_words(cause);
    case Cause::kZeroGradient: return zero_gradient_words(cause);
    case Cause::kOptimizerEpsilon:
      return {"optimizer_epsilon",
              "The update divides by zero: in float16, small squares and an eps below 6e-8 round to 0.",
              "Keep the parameters in float32 and use autocast, or use bfloat16, or raise eps to about 1e-4."};
    case Cause::kDivisionByZero:
      return {"division_by_zero", "The divisor is zero in some elements.",
              fmt::format("Clamp the divisor or add an epsilon{}, or leave out the empty or constant case.",
                          cause.dtype == DType::kFloat16 ? " (float16 rounds one below 6e-8 to zero)" : "")};
    case Cause::kLogOfZero:
      return {"log_of_zero", "It takes the logarithm of zero.",
              "Work from logits (log_softmax, logsigmoid), or clamp the argument. An epsilon added next to 1 is lost "
              "in rounding."};
    case Cause::kOutOfDomain:
      return {"out_of_domain",
              fmt::format("{} is not finite for some of its inputs, which run from {:.9g} to {:.9g}.", cause.subject,
                          cause.range.first, cause.range.second),
              "Clamp the input to the inside of the function's domain, or find out why it has left it."};
    case Cause::kNoLabels:
      return {"no_labels", "Every label in the batch is ignored or has weight zero, so the mean is 0/0.",
              "Skip such batches, check truncation and masking, or sum the loss and divide by a clamped count."};
    case Cause::kImpossibleAlignment:
      return {"impossible_alignment", "An input is too short to be aligned with its target.",
              "Drop such samples, or pass zero_infinity=True."};
    case Cause::kEmptyReduction:
      return {"empty_reduction", "It reduces an empty tensor: 0/0.",
              "Skip the term when nothing is selected, or sum and divide by a clamped count."};
    case Cause::kSingleSample:
      return {"single_sample", "The unbiased variance of one element is 0/0.",
              "Pass correction=0, or drop batches of one."};
    case Cause::kOverflow:
    case Cause::kExponentialOverflow: return overflow_words(cause);
    case Cause::kMaskOverflow:
      return {"mask_overflow",
              fmt::format("A large negative mask value overflowed {} and became -Inf.", traits(cause.dtype).name),
              "Apply one combined mask with masked_fill and torch.finfo(dtype).min, in the type of the scores."};
    case Cause::kRunawayLoss:
      return {"divergence",
              fmt::format("Training diverged until {} overflowed: the loss had grown from {:.3g} to {:.3g}.",
                          traits(cause.dtype).name, cause.range.first, cause.range.second),
              "Lower the learning rate or warm it up, clip the gradients, and normalise the inputs."};
    case Cause::kScalerBypassed:
      return {"scaler_bypassed", "The scaled gradients overflowed, as they may, but the update was not skipped.",
              "Call scaler.step(optimizer) in place of optimizer.step()."};
    case Cause::kUnknownInDump:
      return {"unknown",
              "It is the first of the ops whose outputs are non-finite. The dump cannot show more than that.",
              "Check this op's inputs for zeros, negative numbers and very large values."};
    case Cause::kMaskedRowInDump:
      return {"masked_row", "It turned the -Inf of an earlier op into NaN, as a softmax does with a fully masked row.",
              "Leave one position of each row unmasked, or mask with a finite number."};
    case Cause::kLogOfZeroInDump:
      return {"log_of_zero", "The logarithm of zero is -Inf.", "Clamp its argument, or add a small number to it."};
    case Cause::kOverflowInDump:
      return {"fp16_overflow", "It is the first op with Inf, most likely because float16 ends at 65504.",
              "Run this op in float32, or use bfloat16."};
    case Cause::kSpoiltEarlier:
      return {
          "not_recorded", "The weights were spoilt in an earlier step, which was not recorded, or were loaded so.",
          "`opscope show --summary` has each step's loss. Record the steps before it turns non-finite with --steps. "
          "If this weight is frozen, check where it was loaded from."};
    case Cause::kUnrecordedStep:
      return {"not_recorded", "It was born in or just before this step, whose ops were not recorded.",
              "Record this step and the two before it with --steps."};
    case Cause::kFilteredOut:
      return {"not_recorded", "The tensor comes from the data, or from an op or step that the filters left out.",
              "Record again with wider filters."};
    case Cause::kDroppedInput:
      return {"not_recorded",
              "An input comes from a step that was dropped or not read, and may have been non-finite already.",
              "Widen --steps, or record with a larger --max-size or with --stop-on-nan."};
    case Cause::kUnrecordedLoss:
      return {"not_recorded",
              fmt::format("The loss is {} in this step, whose ops are not in the recording.", nan_or_inf(is_nan)),
              fmt::format("To find the line, record the run with {}.", steps_up_to(step))};
    case Cause::kWatched:
      return {"not_recorded", "The job was only watched, so no op was seen.",
              cause.count != 0 ? "Replay the step."
                               : fmt::format("To find the line, record the run with {}.", steps_up_to(step))};
    case Cause::kInputNotInDump:
      return {"not_recorded", "An input is already non-finite, and no op in the dump made it so.",
              "Check the data and the weights, or dump more of the run."};
  }
  return {"unknown", "The op made it from inputs that were finite, as far as they have statistics.",
          "Look for zeros, extremes or a degenerate case among the inputs above."};
}

}  // namespace

Wording wording(const OpSummary& op, const HarmfulNonFinite& harm) {
  auto [name, explanation, remedy] = cause_words(harm.cause, op.step, harm.is_nan);
  return {harm.is_nan ? "nan" : "inf", name, std::move(explanation), std::move(remedy)};
}

}  // namespace opscope::words
