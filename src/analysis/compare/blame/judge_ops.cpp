#include <algorithm>
#include <cmath>

#include "analysis/compare/blame/error_flow.h"
#include "analysis/compare/measure/arguments.h"

namespace opscope {
namespace {

const Op* find_detach(const Trace& trace, const UnpairedPath& path) {
  const auto found =
      std::ranges::find_if(path.views, [&](const Op* view) { return trace.meaning(*view).role == OpRole::kDetach; });
  return found == path.views.end() ? nullptr : *found;
}

}  // namespace

std::optional<Suspect> ErrorFlow::judge_pair(const OpInstance& reference_instance, const OpInstance& instance,
                                             const Inflow& inflow, const Value& output, const Difference& difference) {
  if (difference.is_identical) return std::nullopt;
  Suspect suspect{.instance = instance, .reference_instance = reference_instance};
  const auto as = [&](DivergenceCause cause) {
    suspect.cause = cause;
    return std::optional(suspect);
  };
  const DivergenceCause draw =
      candidate_.trace().label(output) != nullptr ? DivergenceCause::kWeights : DivergenceCause::kRandom;
  if (options_.exact)
    return suspects_.empty() ? as(is_draw(instance, inflow) ? draw : DivergenceCause::kBits) : std::nullopt;
  // What other ranks put into a collective is judged on those ranks.
  if (inflow.suspect != 0 || candidate_.trace().kind(*instance.op) == OpKind::kCollective) return std::nullopt;

  const double rounding = std::max(inflow.rounding, difference.rounding);
  const double noise = std::hypot(inflow.noise, rounding);
  const bool is_beyond = difference.is_discrete
                             ? inflow.noise == 0
                             : difference.error > allowed_error(inflow.noise, rounding, ErrorClass::kStable);
  const auto arguments = differing_arguments(reference_, reference_instance, candidate_, instance, scale_,
                                             kArgumentRounding + kReadNumberMargin * memory_.host_noise);
  // Other code may make up later for what this op does otherwise, but then its result would be far off.
  const bool is_like_for_like =
      instance.has_same_source || (!is_beyond && inflow.unseen == nullptr && noise < kSmallError);
  suspect.is_setting =
      is_like_for_like && std::ranges::any_of(arguments, &ArgumentDifference::is_setting) && inflow.setting == 0;
  if (suspect.is_setting) return as(DivergenceCause::kArgument);
  const bool may_be_from_tensor = difference.error < kReadNumberMargin * memory_.host_noise;
  if (!arguments.empty() && is_beyond && !may_be_from_tensor) return as(DivergenceCause::kArgument);
  if (is_draw(instance, inflow))
    return difference.error > kLargeError && inflow.noise < kSmallError ? as(draw) : std::nullopt;

  if (inflow.unseen != nullptr) {
    if (auto path = judge_unseen(*inflow.unseen_reference, *inflow.unseen, instance, difference, noise)) return path;
  }
  if (inputs_.size() != reference_inputs_.size() && is_beyond && difference.error > floor_of(ErrorClass::kAmplifying)) {
    suspect.contrasts.push_back(
        {"tensor arguments", std::to_string(reference_inputs_.size()), std::to_string(inputs_.size())});
    return as(DivergenceCause::kArgument);
  }
  if (const auto cause = judge_precision(instance, inflow, output, difference)) return as(*cause);
  if (is_other_kernel(instance, inflow.is_identical && arguments.empty(), difference, noise))
    return as(DivergenceCause::kKernel);
  return std::nullopt;
}

// For a Triton kernel or an extension, inputs that merely agree are enough: one name may stand for other code.
bool ErrorFlow::is_other_kernel(const OpInstance& instance, bool has_same_inputs, const Difference& difference,
                                double noise) const {
  const bool is_far_off = candidate_.meaning(*instance.op).role == OpRole::kKernel && !instance.in_optimizer &&
                          difference.error > allowed_error(noise, 0, ErrorClass::kAmplifying);
  return (has_same_inputs || is_far_off) && is_beyond_kernels(instance, difference);
}

// Whether two correct kernels could not be this far apart on the same bits.
bool ErrorFlow::is_beyond_kernels(const OpInstance& instance, const Difference& difference) const {
  const bool has_cancelled = candidate_.meaning(*instance.op).has(kCancels) && difference.count < kFewestForSums;
  return !has_cancelled && !difference.is_discrete &&
         difference.error > std::max(kKernelFloor, kKernelRoundings * difference.rounding);
}

std::optional<DivergenceCause> ErrorFlow::judge_precision(const OpInstance& instance, const Inflow& inflow,
                                                          const Value& output, const Difference& difference) {
  const OpMeaning& meaning = candidate_.meaning(*instance.op);
  const Phase phase = instance.op->phase;
  if (difference.is_discrete || meaning.has(kDiscontinuous)) return std::nullopt;
  if (difference.differs_in_nonfinite)
    return inflow.error < 1 ? std::optional(DivergenceCause::kNonFinite) : std::nullopt;
  if (difference.error < kLargeError) return std::nullopt;
  if (phase == Phase::kOptimizer && inflow.is_scaled && inflow.error < kLargeError && difference.shift > kFarApart)
    return DivergenceCause::kScaleLeftIn;

  // Where the type runs out of exponent, rounding is absolute.
  const double least_normal = least_normal_of(candidate_.trace().layout(output).dtype);
  if (difference.rms * difference.scale < least_normal && difference.lost_share > kUnderflowShare &&
      inflow.error < difference.error / kSurvivalMargin)
    return DivergenceCause::kUnderflow;

  if (meaning.is_sum() && inflow.additions >= kFewestAdditions &&
      difference.error > allowed_error(inflow.terms_error + difference.rounding, 0, ErrorClass::kStable)) {
    return DivergenceCause::kAccumulation;
  }
  const bool is_magnified = inflow.error < kSmallError &&
                            difference.error > allowed_error(inflow.error, 0, ErrorClass::kAmplifying) &&
                            !inflow.is_identical;
  if (is_magnified && meaning.has(kScatters) && difference.rounding > kLowPrecision)
    return DivergenceCause::kAccumulation;
  const bool is_excused =
      phase != Phase::kForward || meaning.has(kCancels) || (meaning.has(kHasSoftmax) && difference.error < kUnrelated);
  return is_magnified && !is_excused ? std::optional(DivergenceCause::kAmplified) : std::nullopt;
}

// Attention counts as random even without dropout.
bool ErrorFlow::is_draw(const OpInstance& instance, const Inflow& inflow) const {
  const Trace& trace = candidate_.trace();
  return trace.kind(*instance.op) == OpKind::kRandom &&
         (!inflow.has_floats || !candidate_.meaning(*instance.op).has(kAmplifies) ||
          std::ranges::any_of(instance.op->scalars, [&](const Scalar& scalar) {
            return trace.slot_name(*instance.op, scalar.slot).starts_with("dropout") && scalar.number() > 0;
          }));
}

// Reentrant checkpointing differs here too, so this only takes the blame if the gradients turn out to differ.
void ErrorFlow::note_gradient_flow(const Value& reference, const Value& value, const OpInstance& reader) {
  if (gradient_cut_ || reader.op->phase != Phase::kForward || reader.partner == kNoInstance) return;
  const bool ours_flows = reader.op->created_node != 0;
  const bool theirs_flows = reference_.instances()[reader.partner].op->created_node != 0;
  if (!ours_flows && !theirs_flows) return;
  const auto cut = [&](OpInstance instance, bool in_candidate) {
    gradient_cut_ = {.cause = DivergenceCause::kGradientCut, .instance = instance};
    gradient_cut_->contrasts.push_back(
        {"requires_grad", in_candidate ? "True" : "False", in_candidate ? "False" : "True"});
  };
  // A parameter is recorded before it comes to require a gradient.
  if (reference.requires_grad != value.requires_grad && candidate_.trace().label(value) == nullptr) {
    const Op* const ours = find_detach(candidate_.trace(), unpaired_path_to(candidate_, value));
    const Op* const theirs = find_detach(reference_.trace(), unpaired_path_to(reference_, reference));
    if ((ours == nullptr) != (theirs == nullptr)) cut(ours != nullptr ? OpInstance{ours} : reader, ours != nullptr);
  }
  if (!gradient_cut_ && ours_flows != theirs_flows && reader.has_same_source) cut(reader, theirs_flows);
}

void ErrorFlow::judge_optimizer_pair(const OpInstance& reference_instance, const OpInstance& instance) {
  reference_.outputs(reference_instance, reference_outputs_);
  if (outputs_.empty() || reference_outputs_.empty()) return;
  const auto difference = measure(*reference_outputs_.front(), *outputs_.front());
  State& own = state(*outputs_.front());
  add_row(&reference_instance, reference_outputs_.front(), &instance, outputs_.front(), difference, own.noise);
  if (memory_.has_skipped || !difference || difference->is_identical || own.setting != 0 || own.suspect != 0) return;
  // Parameters of one size may have been paired wrongly, if their groups differ.
  reference_.inputs(reference_instance, reference_inputs_);
  const Label* const label = candidate_.trace().label(*outputs_.front());
  const Label* const reference_label = reference_.trace().label(*reference_outputs_.front());
  const bool is_same_tensor =
      label != nullptr && reference_label != nullptr
          ? unwrapped_path(candidate_.trace().text(label->name)) ==
                unwrapped_path(reference_.trace().text(reference_label->name))
          : !inputs_.empty() && !reference_inputs_.empty() &&
                measure(*reference_inputs_.front(), *inputs_.front()).value_or(Difference{.error = 1}).error <
                    kLargeError;
  const auto arguments = differing_arguments(reference_, reference_instance, candidate_, instance, scale_,
                                             kFloatRounding + kReadNumberMargin * memory_.host_noise);
  if (!is_same_tensor || std::ranges::none_of(arguments, &ArgumentDifference::is_setting)) return;
  add_suspect(own, {.cause = DivergenceCause::kArgument,
                    .instance = instance,
                    .reference_instance = reference_instance,
                    .error = difference->error,
                    .expected = own.noise,
                    .is_setting = true});
}

}  // namespace opscope
