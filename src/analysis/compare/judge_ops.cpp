#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/arguments.h"
#include "analysis/compare/error_flow.h"

namespace opscope {
namespace {

// By how much other ops may raise an error, if they are tame and if they are not.
constexpr double kTameMargin = 5;
constexpr double kWildMargin = 12;
// Below these, two ways of computing one thing in float32 may differ.
constexpr double kTameFloor = 3e-6;
constexpr double kWildFloor = 3e-5;

constexpr double kAgreeing = 0.03;  // inputs with more error than this explain anything
constexpr double kRuined = 0.1;

std::vector<std::string_view> op_names(const RunIndex& run, std::vector<const Work*> work) {
  std::ranges::sort(work);
  std::vector<std::string_view> names(work.size());
  std::ranges::transform(work, names.begin(), [&](const Work* entry) { return run.traits(*entry->op).name; });
  return names;
}

// Without the names that both begin and end with.
Contrast contrast_ops(std::span<const std::string_view> a, std::span<const std::string_view> b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) std::tie(a, b) = std::pair(a.subspan(1), b.subspan(1));
  while (!a.empty() && !b.empty() && a.back() == b.back())
    std::tie(a, b) = std::pair(a.first(a.size() - 1), b.first(b.size() - 1));
  const auto text = [](std::span<const std::string_view> names) {
    constexpr std::size_t kMostNames = 8;
    const auto shown = names.first(std::min(names.size(), kMostNames));
    return names.empty() ? "none"
                         : fmt::format("{}{}", fmt::join(shown, ", "), names.size() > kMostNames ? ", ..." : "");
  };
  return {"other ops", text(a), text(b)};
}

const Op* find_detach(const Trace& trace, const Detour& detour) {
  const auto found =
      std::ranges::find_if(detour.views, [&](const Op* view) { return trace.name(*view) == "aten::detach"; });
  return found == detour.views.end() ? nullptr : *found;
}

}  // namespace

// Measures an input, which may have come by different ways. False if only a lower bound, or nothing, can be had.
bool ErrorFlow::meet(const Value& reference, const Value& value, const Work& reader, double weight) {
  State& own = state(value);
  note_gradient_flow(reference, value, reader);
  const bool is_measured = own.partner == reference_.position(reference) + 1;
  auto gap = is_measured ? std::nullopt : measure(reference, value);
  if (gap) {
    gap->error *= weight;
    gap->shift *= weight;
    any_bit_differs_ |= !gap->is_identical && !gap->is_partial;
    const bool is_exact_miss = options_.exact && !gap->is_identical && !gap->is_partial && suspects_.empty();
    double margin = 3;
    if (is_exact_miss || (gap->is_discrete ? gap->error > own.noise : gap->error > own.noise + gap->rounding)) {
      const Detour theirs = detour_to(reference_, reference);
      const Detour ours = detour_to(candidate_, value);
      for (const Value* start : theirs.starts)
        own.noise = std::max(own.noise, reference_noise_[reference_.position(*start)]);
      const double rounding = std::max({gap->rounding, theirs.rounding, ours.rounding});
      const bool is_wild = theirs.amplifies || ours.amplifies;
      margin = is_wild ? kWildMargin : kTameMargin;
      own.noise =
          static_cast<float>(std::max(std::hypot(own.noise, rounding), (is_wild ? kWildFloor : kTameFloor) / margin));
      const bool is_beyond = gap->is_discrete ? own.noise < 1
                                              : gap->error > margin * own.noise ||
                                                    (gap->count >= 64 && gap->shift > margin / 2 * own.noise);
      if ((is_beyond && own.suspect == 0) || is_exact_miss) {
        Suspect suspect = blame_detour(reference, value, reader);
        suspect.error = gap->error;
        suspect.expected = own.noise;
        // Rows that a mask hides may differ freely, as may the order of elements.
        suspect.counts_at_module_output = rounding > kLowPrecision && reader.has_same_source &&
                                          gap->shift > own.noise / 2 && suspect.misstep == Misstep::kComputation &&
                                          !theirs.has_attention && !ours.has_attention;
        accuse(own, std::move(suspect));
      }
    }
    if (!gap->is_partial || (own.suspect != 0 && gap->error > margin * own.noise)) settle(own, reference, *gap, margin);
  }
  if (own.suspect != 0) {
    Suspect& suspect = suspects_[own.suspect - 1];
    suspect.is_confirmed |= suspect.counts_at_module_output && suspect.work.op->module != reader.op->module;
  }
  return is_measured || (gap && !gap->is_partial);
}

Suspect ErrorFlow::blame_detour(const Value& reference, const Value& value, const Work& reader) {
  const Trace& trace = candidate_.trace();
  const Detour theirs = detour_to(reference_, reference);
  const Detour ours = detour_to(candidate_, value);
  Suspect suspect{.work = reader, .reference_value = &reference, .value = &value};
  // A custom function's forward makes no nodes either, and then its backward is the likelier culprit.
  const auto is_custom = [&](const Work* work) {
    const Node* const node = trace.find_node(work->op->node);
    return node != nullptr && node->forward_op == 0 && node->key.leaf == 0;
  };
  if (gradient_cut_ && reader.op->phase == Phase::kBackward && !is_custom(&reader) &&
      std::ranges::none_of(ours.work, is_custom)) {
    return *gradient_cut_;
  }

  if (!ours.work.empty() || !theirs.work.empty()) {
    // A line that the reference never ran is the likeliest; otherwise the last op on the way.
    const auto is_new = [&](const Work* work) {
      return !work->op->inputs.empty() &&
             !reference_sources_.contains(trace.text(trace.frames[line_of(trace, *work->op)].source));
    };
    const auto found = std::find_if(ours.work.rbegin(), ours.work.rend(), is_new);
    if (!ours.work.empty()) suspect.work = found != ours.work.rend() ? **found : *ours.work.front();
    if (!theirs.work.empty()) suspect.reference_work = *theirs.work.front();
    Contrast ops = contrast_ops(op_names(reference_, theirs.work), op_names(candidate_, ours.work));
    if (ops.reference != ops.candidate) suspect.contrasts.push_back(std::move(ops));
    if (trace.kind(*suspect.work.op) == OpKind::kRandom && !ours.has_attention &&
        ours.work.size() == theirs.work.size()) {
      suspect.misstep = Misstep::kRandom;
    }
    return suspect;
  }
  if (reader.partner != kNoWork) suspect.reference_work = reference_.work()[reader.partner];
  const Op* const view = first_other_view(reference_.trace(), theirs, trace, ours);
  if (view != nullptr || theirs.views.size() != ours.views.size()) {
    suspect.misstep = Misstep::kLayout;
    // A view that is missing has no line, and belongs with the last one that is there.
    const Op* const last =
        !ours.views.empty() && ours.views.front()->module == reader.op->module ? ours.views.front() : nullptr;
    if (view != nullptr || last != nullptr)
      std::tie(suspect.work, suspect.reference_work) = std::pair(Work{view != nullptr ? view : last}, Work{});
  } else if (ours.starts.size() == 1 && ours.starts.front()->origin == Origin::kOutside) {
    const Label* const label = trace.label(*ours.starts.front());
    suspect.misstep = label != nullptr || ours.starts.front()->requires_grad ? Misstep::kWeights : Misstep::kData;
    if (const Op* importer = trace.find_op(ours.starts.front()->op);
        importer != nullptr && trace.kind(*importer) == OpKind::kImport) {
      std::tie(suspect.work, suspect.reference_work) = std::pair(Work{importer}, Work{});
    }
  } else {
    suspect.contrasts.push_back({"input", "one tensor", "another"});
  }
  return suspect;
}

std::optional<Suspect> ErrorFlow::judge_pair(const Work& reference_work, const Work& work, const Inflow& inflow,
                                             const Value& output, const Gap& gap) {
  if (gap.is_identical) return std::nullopt;
  Suspect suspect{.work = work, .reference_work = reference_work};
  const auto as = [&](Misstep misstep) {
    suspect.misstep = misstep;
    return std::optional(suspect);
  };
  const Misstep draw = candidate_.trace().label(output) != nullptr ? Misstep::kWeights : Misstep::kRandom;
  if (options_.exact) return suspects_.empty() ? as(is_draw(work, inflow) ? draw : Misstep::kBits) : std::nullopt;
  if (inflow.suspect != 0) return std::nullopt;

  const double noise = std::hypot(inflow.noise, std::max(inflow.rounding, gap.rounding));
  const bool is_beyond = gap.is_discrete ? inflow.noise == 0 : gap.error > kTameMargin * noise;
  const auto arguments =
      differing_arguments(reference_, reference_work, candidate_, work, scale_, 1e-3 + 8 * host_noise_);
  suspect.is_setting =
      work.has_same_source && std::ranges::any_of(arguments, &ArgumentDifference::is_setting) && inflow.setting == 0;
  if (suspect.is_setting) return as(Misstep::kArgument);
  if (!arguments.empty() && is_beyond) {
    const bool may_be_from_tensor = gap.error < 8 * host_noise_;
    if (!may_be_from_tensor) return as(Misstep::kArgument);
  }
  if (is_draw(work, inflow)) return gap.error > kRuined && inflow.noise < kAgreeing ? as(draw) : std::nullopt;

  if (inflow.unseen != nullptr && gap.error > std::max(kWildMargin * noise, kWildFloor) && !gap.is_discrete) {
    const Detour theirs = detour_to(reference_, *inflow.unseen_reference);
    const Detour ours = detour_to(candidate_, *inflow.unseen);
    const bool took_other_ways = !theirs.work.empty() || !ours.work.empty() ||
                                 theirs.views.size() != ours.views.size() ||
                                 first_other_view(reference_.trace(), theirs, candidate_.trace(), ours) != nullptr;
    if (took_other_ways) return blame_detour(*inflow.unseen_reference, *inflow.unseen, work);
  }
  if (inputs_.size() != reference_inputs_.size() && is_beyond && gap.error > kWildFloor) {
    suspect.contrasts.push_back(
        {"tensor arguments", std::to_string(reference_inputs_.size()), std::to_string(inputs_.size())});
    return as(Misstep::kArgument);
  }
  if (const auto misstep = judge_precision(work, inflow, output, gap)) return as(*misstep);
  const bool has_cancelled = candidate_.traits(*work.op).may_cancel && gap.count < 16;
  if (inflow.is_identical && arguments.empty() && !has_cancelled && !gap.is_discrete &&
      gap.error > std::max(1e-3, 30 * gap.rounding)) {
    return as(Misstep::kKernel);
  }
  return std::nullopt;
}

std::optional<Misstep> ErrorFlow::judge_precision(const Work& work, const Inflow& inflow, const Value& output,
                                                  const Gap& gap) {
  const OpTraits& traits = candidate_.traits(*work.op);
  const Phase phase = work.op->phase;
  if (gap.is_discrete || traits.is_discontinuous) return std::nullopt;
  if (gap.differs_in_flaws) return inflow.error < 1 ? std::optional(Misstep::kNonFinite) : std::nullopt;
  if (gap.error < kRuined) return std::nullopt;
  if (phase == Phase::kOptimizer && inflow.is_scaled && inflow.error < kRuined && gap.shift > 0.5)
    return Misstep::kScaleLeftIn;

  // Where the type runs out of exponent, rounding is absolute.
  const DType dtype = candidate_.trace().layout(output).dtype;
  const double least_normal = dtype == DType::kFloat8E4M3                               ? 0x1p-6
                              : dtype == DType::kFloat16 || dtype == DType::kFloat8E5M2 ? 0x1p-14
                                                                                        : 0;
  if (gap.rms * gap.scale < least_normal && gap.lost_share > 0.02 && inflow.error < gap.error / 3)
    return Misstep::kUnderflow;

  constexpr std::uint32_t kFewestAdditions = 16;
  if (traits.is_sum && inflow.additions >= kFewestAdditions &&
      gap.error > kTameMargin * (inflow.terms_error + gap.rounding)) {
    return Misstep::kAccumulation;
  }
  const bool is_magnified = inflow.error < kAgreeing && gap.error > kWildMargin * inflow.error && !inflow.is_identical;
  if (is_magnified && traits.scatters && gap.rounding > kLowPrecision) return Misstep::kAccumulation;
  const bool is_excused =
      phase != Phase::kForward || traits.may_cancel || (traits.is_softmax && gap.error < 3 * kRuined);
  return is_magnified && !is_excused ? std::optional(Misstep::kAmplified) : std::nullopt;
}

// Attention counts as random even without dropout.
bool ErrorFlow::is_draw(const Work& work, const Inflow& inflow) const {
  const Trace& trace = candidate_.trace();
  return trace.kind(*work.op) == OpKind::kRandom &&
         (!inflow.has_floats || !candidate_.traits(*work.op).amplifies ||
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
    gradient_cut_ = {.misstep = Misstep::kGradientCut, .work = work};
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
  accuse(own, {.misstep = Misstep::kArgument,
               .work = work,
               .reference_work = reference_work,
               .error = gap->error,
               .expected = own.noise,
               .is_setting = true});
}

}  // namespace opscope
