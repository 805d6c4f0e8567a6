#include <algorithm>
#include <cmath>

#include "analysis/compare/arguments.h"
#include "analysis/compare/error_flow.h"

namespace opscope {
namespace {

const Op* find_detach(const Trace& trace, const Detour& detour) {
  const auto found =
      std::ranges::find_if(detour.views, [&](const Op* view) { return trace.meaning(*view).role == OpRole::kDetach; });
  return found == detour.views.end() ? nullptr : *found;
}

}  // namespace

std::optional<Suspect> ErrorFlow::judge_pair(const Work& reference_work, const Work& work, const Inflow& inflow,
                                             const Value& output, const Gap& gap) {
  if (gap.is_identical) return std::nullopt;
  Suspect suspect{.work = work, .reference_work = reference_work};
  const auto as = [&](DivergenceCause cause) {
    suspect.cause = cause;
    return std::optional(suspect);
  };
  const DivergenceCause draw =
      candidate_.trace().label(output) != nullptr ? DivergenceCause::kWeights : DivergenceCause::kRandom;
  if (options_.exact)
    return suspects_.empty() ? as(is_draw(work, inflow) ? draw : DivergenceCause::kBits) : std::nullopt;
  // What other ranks put into a collective is judged on those ranks.
  if (inflow.suspect != 0 || candidate_.trace().kind(*work.op) == OpKind::kCollective) return std::nullopt;

  const double noise = std::hypot(inflow.noise, std::max(inflow.rounding, gap.rounding));
  const bool is_beyond = gap.is_discrete ? inflow.noise == 0 : gap.error > kTameMargin * noise;
  const auto arguments =
      differing_arguments(reference_, reference_work, candidate_, work, scale_, 1e-3 + 8 * host_noise_);
  // Other code may make up later for what this op does otherwise, but then its result would be far off.
  const bool is_like_for_like = work.has_same_source || (!is_beyond && inflow.unseen == nullptr && noise < kAgreeing);
  suspect.is_setting =
      is_like_for_like && std::ranges::any_of(arguments, &ArgumentDifference::is_setting) && inflow.setting == 0;
  if (suspect.is_setting) return as(DivergenceCause::kArgument);
  const bool may_be_from_tensor = gap.error < 8 * host_noise_;
  if (!arguments.empty() && is_beyond && !may_be_from_tensor) return as(DivergenceCause::kArgument);
  if (is_draw(work, inflow)) return gap.error > kRuined && inflow.noise < kAgreeing ? as(draw) : std::nullopt;

  if (inflow.unseen != nullptr && !gap.is_discrete) {
    if (auto detour = judge_unseen(*inflow.unseen_reference, *inflow.unseen, work, gap, noise)) return detour;
  }
  if (inputs_.size() != reference_inputs_.size() && is_beyond && gap.error > kWildFloor) {
    suspect.contrasts.push_back(
        {"tensor arguments", std::to_string(reference_inputs_.size()), std::to_string(inputs_.size())});
    return as(DivergenceCause::kArgument);
  }
  if (const auto cause = judge_precision(work, inflow, output, gap)) return as(*cause);
  if (inflow.is_identical && arguments.empty() && is_beyond_kernels(work, gap)) return as(DivergenceCause::kKernel);
  return std::nullopt;
}

// Whether two correct kernels could not be this far apart on the same bits.
bool ErrorFlow::is_beyond_kernels(const Work& work, const Gap& gap) const {
  const bool has_cancelled = candidate_.meaning(*work.op).has(kCancels) && gap.count < 16;
  return !has_cancelled && !gap.is_discrete && gap.error > std::max(1e-3, 30 * gap.rounding);
}

std::optional<DivergenceCause> ErrorFlow::judge_precision(const Work& work, const Inflow& inflow, const Value& output,
                                                          const Gap& gap) {
  const OpMeaning& meaning = candidate_.meaning(*work.op);
  const Phase phase = work.op->phase;
  if (gap.is_discrete || meaning.has(kDiscontinuous)) return std::nullopt;
  if (gap.differs_in_flaws) return inflow.error < 1 ? std::optional(DivergenceCause::kNonFinite) : std::nullopt;
  if (gap.error < kRuined) return std::nullopt;
  if (phase == Phase::kOptimizer && inflow.is_scaled && inflow.error < kRuined && gap.shift > 0.5)
    return DivergenceCause::kScaleLeftIn;

  // Where the type runs out of exponent, rounding is absolute.
  const DType dtype = candidate_.trace().layout(output).dtype;
  const double least_normal = dtype == DType::kFloat8E4M3                               ? 0x1p-6
                              : dtype == DType::kFloat16 || dtype == DType::kFloat8E5M2 ? 0x1p-14
                                                                                        : 0;
  if (gap.rms * gap.scale < least_normal && gap.lost_share > 0.02 && inflow.error < gap.error / 3)
    return DivergenceCause::kUnderflow;

  constexpr std::uint32_t kFewestAdditions = 16;
  if (meaning.is_sum() && inflow.additions >= kFewestAdditions &&
      gap.error > kTameMargin * (inflow.terms_error + gap.rounding)) {
    return DivergenceCause::kAccumulation;
  }
  const bool is_magnified = inflow.error < kAgreeing && gap.error > kWildMargin * inflow.error && !inflow.is_identical;
  if (is_magnified && meaning.has(kScatters) && gap.rounding > kLowPrecision) return DivergenceCause::kAccumulation;
  const bool is_excused =
      phase != Phase::kForward || meaning.has(kCancels) || (meaning.has(kHasSoftmax) && gap.error < 3 * kRuined);
  return is_magnified && !is_excused ? std::optional(DivergenceCause::kAmplified) : std::nullopt;
}

// Attention counts as random even without dropout.
bool ErrorFlow::is_draw(const Work& work, const Inflow& inflow) const {
  const Trace& trace = candidate_.trace();
  return trace.kind(*work.op) == OpKind::kRandom &&
         (!inflow.has_floats || !candidate_.meaning(*work.op).has(kAmplifies) ||
          std::ranges::any_of(work.op->scalars, [&](const Scalar& scalar) {
            return trace.slot_name(*work.op, scalar.slot).starts_with("dropout") && scalar.number() > 0;
          }));
}

// Reentrant checkpointing differs here too, so this only takes the blame if the gradients turn out to differ.
void ErrorFlow::note_gradient_flow(const Value& reference, const Value& value, const Work& reader) {
  if (gradient_cut_ || reader.op->phase != Phase::kForward || reader.partner == kNoWork) return;
  const bool ours_flows = reader.op->created_node != 0;
  const bool theirs_flows = reference_.work()[reader.partner].op->created_node != 0;
  if (!ours_flows && !theirs_flows) return;
  const auto cut = [&](Work work, bool in_candidate) {
    gradient_cut_ = {.cause = DivergenceCause::kGradientCut, .work = work};
    gradient_cut_->contrasts.push_back(
        {"requires_grad", in_candidate ? "True" : "False", in_candidate ? "False" : "True"});
  };
  // A parameter is recorded before it comes to require a gradient.
  if (reference.requires_grad != value.requires_grad && candidate_.trace().label(value) == nullptr) {
    const Op* const ours = find_detach(candidate_.trace(), detour_to(candidate_, value));
    const Op* const theirs = find_detach(reference_.trace(), detour_to(reference_, reference));
    if ((ours == nullptr) != (theirs == nullptr)) cut(ours != nullptr ? Work{ours} : reader, ours != nullptr);
  }
  if (!gradient_cut_ && ours_flows != theirs_flows && reader.has_same_source) cut(reader, theirs_flows);
}

void ErrorFlow::judge_optimizer_pair(const Work& reference_work, const Work& work) {
  reference_.outputs(reference_work, reference_outputs_);
  if (outputs_.empty() || reference_outputs_.empty()) return;
  const auto gap = measure(*reference_outputs_.front(), *outputs_.front());
  State& own = state(*outputs_.front());
  add_row(&reference_work, reference_outputs_.front(), &work, outputs_.front(), gap, own.noise);
  if (has_skipped_ || !gap || gap->is_identical || own.setting != 0 || own.suspect != 0) return;
  // Parameters of one size may have been paired wrongly, if their groups differ.
  reference_.inputs(reference_work, reference_inputs_);
  const Label* const label = candidate_.trace().label(*outputs_.front());
  const Label* const reference_label = reference_.trace().label(*reference_outputs_.front());
  const bool is_same_tensor =
      label != nullptr && reference_label != nullptr
          ? unwrapped_path(candidate_.trace().text(label->name)) ==
                unwrapped_path(reference_.trace().text(reference_label->name))
          : !inputs_.empty() && !reference_inputs_.empty() &&
                measure(*reference_inputs_.front(), *inputs_.front()).value_or(Gap{.error = 1}).error < kRuined;
  const auto arguments =
      differing_arguments(reference_, reference_work, candidate_, work, scale_, 1e-6 + 8 * host_noise_);
  if (!is_same_tensor || std::ranges::none_of(arguments, &ArgumentDifference::is_setting)) return;
  accuse(own, {.cause = DivergenceCause::kArgument,
               .work = work,
               .reference_work = reference_work,
               .error = gap->error,
               .expected = own.noise,
               .is_setting = true});
}

}  // namespace opscope
