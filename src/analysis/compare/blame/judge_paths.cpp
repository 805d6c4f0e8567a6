#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/blame/attention_scale.h"
#include "analysis/compare/blame/error_flow.h"
#include "analysis/compare/blame/kernel_blame.h"
#include "analysis/unchecked.h"

namespace opscope {
namespace {

std::vector<std::string_view> op_names(const RunIndex& run, std::vector<const OpInstance*> instances) {
  std::ranges::sort(instances);
  std::vector<std::string_view> names(instances.size());
  std::ranges::transform(instances, names.begin(),
                         [&](const OpInstance* entry) { return run.meaning(*entry->op).name; });
  return names;
}

// Without the names that both begin and end with.
Contrast contrast_ops(std::span<const std::string_view> a, std::span<const std::string_view> b) {
  while (!a.empty() && !b.empty() && a.front() == b.front()) std::tie(a, b) = std::pair(a.subspan(1), b.subspan(1));
  while (!a.empty() && !b.empty() && a.back() == b.back())
    std::tie(a, b) = std::pair(a.first(a.size() - 1), b.first(b.size() - 1));
  return {"other ops", op_names_text(a), op_names_text(b)};
}

bool differ(const std::optional<AttentionScale>& theirs, const std::optional<AttentionScale>& ours) {
  return theirs && ours && std::abs(theirs->factor / ours->factor - 1) > kOtherAttentionScale;
}

}  // namespace

// Measures an input, which may have come by different ways. False if only a lower bound, or nothing, can be had.
bool ErrorFlow::compare_input(const Value& reference, const Value& value, const OpInstance& reader, double weight) {
  State& own = state(value);
  note_gradient_flow(reference, value, reader);
  const bool is_measured = own.partner == reference_.position(reference) + 1;
  auto difference = is_measured ? std::nullopt : measure(reference, value);
  if (difference) {
    difference->error *= weight;
    difference->shift *= weight;
    const bool bits_differ = !difference->is_identical && !difference->is_partial && !candidate_.may_hold_junk(value);
    memory_.any_bit_differs |= bits_differ;
    const bool is_exact_miss = options_.exact && bits_differ && suspects_.empty();
    const bool is_above_noise = difference->error > own.noise + (difference->is_discrete ? 0 : difference->rounding) &&
                                !(options_.exact && candidate_.may_hold_junk(value));
    const double margin = is_exact_miss || is_above_noise
                              ? judge_path(reference, value, reader, *difference, is_exact_miss)
                              : kSurvivalMargin;
    if (!difference->is_partial || (own.suspect != 0 && difference->error > margin * own.noise))
      record_measurement(own, reference, *difference, margin);
    if (own.suspect == 0 && !difference->is_partial && difference->error < kSmallError) note_agreement(value, reader);
  }
  if (own.suspect != 0) {
    Suspect& suspect = suspects_[own.suspect - 1];
    suspect.is_confirmed |= suspect.counts_at_module_output && suspect.instance.op->module != reader.op->module;
  }
  return is_measured || (difference && !difference->is_partial);
}

// Returns by how much the error must exceed the noise to count.
double ErrorFlow::judge_path(const Value& reference, const Value& value, const OpInstance& reader,
                             const Difference& difference, bool is_exact_miss) {
  State& own = state(value);
  const UnpairedPath theirs = unpaired_path_to(reference_, reference);
  const UnpairedPath ours = unpaired_path_to(candidate_, value);
  for (const Value* start : theirs.starts)
    own.noise = std::max(own.noise, reference_noise_[reference_.position(*start)]);
  const double rounding = std::max({difference.rounding, theirs.rounding, ours.rounding});
  const ErrorClass ops = theirs.amplifies || ours.amplifies ? ErrorClass::kAmplifying : ErrorClass::kStable;
  const bool scales_differ = differ(attention_scale(reference_, theirs), attention_scale(candidate_, ours));
  const double margin = scales_differ ? kLeastMargin : margin_of(ops);
  own.noise = static_cast<float>(std::max(std::hypot(own.noise, rounding), floor_of(ops) / margin));
  const bool is_beyond = difference.is_discrete ? own.noise < 1
                                                : difference.error > margin * own.noise ||
                                                      (difference.count >= kFewestForShift &&
                                                       difference.shift > kShiftMargin * margin * own.noise);
  if ((!is_beyond || own.suspect != 0) && !is_exact_miss) return margin;

  Suspect suspect = blame_path(reference, value, reader);
  suspect.error = difference.error;
  suspect.expected = own.noise;
  // The order of elements may differ freely.
  const bool is_plain = theirs.has_attention || ours.has_attention ? has_agreed(value, reader)
                                                                   : difference.shift > kShiftMargin * own.noise;
  suspect.counts_at_module_output =
      is_plain && rounding > kLowPrecision && reader.has_same_source &&
      (suspect.cause == DivergenceCause::kComputation || suspect.cause == DivergenceCause::kOneOfKernels);
  add_suspect(own, std::move(suspect));
  return margin;
}

// For an input that could not be measured, by the result of the op that reads it.
std::optional<Suspect> ErrorFlow::judge_unseen(const Value& reference, const Value& value, const OpInstance& reader,
                                               const Difference& difference, double noise) {
  // The rows that it has picked are all that is known of such a table.
  const bool is_table = unread_table(candidate_.trace(), *reader.op) != nullptr ||
                        unread_table(reference_.trace(), *reference_.instances()[reader.partner].op) != nullptr;
  if (is_table &&
      (difference.is_discrete ? noise < 1
                              : difference.error > allowed_error(noise, difference.rounding, ErrorClass::kStable)))
    return blame_path(reference, value, reader);
  if (difference.is_discrete) return std::nullopt;
  if (difference.error < std::min(kSmallError, allowed_error(noise, 0, ErrorClass::kStable)))
    note_agreement(value, reader);
  if (difference.error <= std::max(kLeastMargin * noise, floor_of(ErrorClass::kAmplifying))) return std::nullopt;
  const UnpairedPath theirs = unpaired_path_to(reference_, reference);
  const UnpairedPath ours = unpaired_path_to(candidate_, value);
  const bool took_other_ways = !theirs.instances.empty() || !ours.instances.empty() ||
                               theirs.views.size() != ours.views.size() ||
                               first_other_view(reference_.trace(), theirs, candidate_.trace(), ours) != nullptr;
  const bool is_beyond = difference.error > allowed_error(noise, 0, ErrorClass::kAmplifying) ||
                         differ(attention_scale(reference_, theirs), attention_scale(candidate_, ours));
  if (!took_other_ways || !is_beyond) return std::nullopt;
  Suspect suspect = blame_path(reference, value, reader);
  suspect.counts_at_module_output =
      ours.has_attention && difference.rounding > kLowPrecision && has_agreed(value, reader);
  return suspect;
}

// Two forms of attention may differ freely in the rows that a mask hides, but then they do so in every layer.
void ErrorFlow::note_agreement(const Value& value, const OpInstance& reader) {
  const OpInstance* const writer = writer_of(value);
  if (writer != nullptr && writer->partner == kNoInstance)
    agreeing_paths_.insert({writer->op->stack, reader.op->stack});
}

bool ErrorFlow::has_agreed(const Value& value, const OpInstance& reader) const {
  const OpInstance* const writer = writer_of(value);
  return writer != nullptr && agreeing_paths_.contains({writer->op->stack, reader.op->stack});
}

Suspect ErrorFlow::blame_path(const Value& reference, const Value& value, const OpInstance& reader) {
  const Trace& trace = candidate_.trace();
  const UnpairedPath theirs = unpaired_path_to(reference_, reference);
  const UnpairedPath ours = unpaired_path_to(candidate_, value);
  Suspect suspect{.instance = reader, .reference_value = &reference, .value = &value};
  const Value* const whole =
      reference.sources.size() == 1 ? reference_.trace().find_value(reference.sources.front()) : &reference;
  const bool is_whole =
      whole != nullptr && reference_.trace().element_count(*whole) == reference_.trace().element_count(reference);
  const Op* const their_writer = is_whole ? reference_.trace().find_op(whole->op) : nullptr;
  if (memory_.is_resumed && their_writer != nullptr && their_writer->step < reference_step_ && !reader.in_optimizer) {
    suspect.cause = DivergenceCause::kCarriedTensor;
    return suspect;
  }
  // A custom function's forward makes no nodes either, and then its backward is the likelier culprit.
  const auto is_custom = [&](const OpInstance* instance) {
    const Node* const node = trace.find_node(instance->op->node);
    return node != nullptr && node->forward_op == 0 && node->key.leaf == 0;
  };
  if (gradient_cut_ && reader.op->phase == Phase::kBackward && !is_custom(&reader) &&
      std::ranges::none_of(ours.instances, is_custom)) {
    return *gradient_cut_;
  }

  const auto their_scale = attention_scale(reference_, theirs);
  const auto our_scale = attention_scale(candidate_, ours);
  if (their_scale && our_scale && differ(their_scale, our_scale)) {
    std::tie(suspect.reference_instance, suspect.instance) = std::pair(*their_scale->instance, *our_scale->instance);
    suspect.cause = DivergenceCause::kArgument;
    suspect.contrasts.push_back(
        {"attention scale", fmt::format("{:.4g}", their_scale->factor), fmt::format("{:.4g}", our_scale->factor)});
    suspect.is_setting = true;
    return suspect;
  }
  if (!ours.instances.empty() || !theirs.instances.empty()) {
    blame_other_ops(theirs, ours, suspect);
    blame_kernel(theirs, ours, state(value).noise, suspect);
  } else {
    blame_other_views(theirs, ours, reader, suspect);
  }
  return suspect;
}

void ErrorFlow::blame_other_ops(const UnpairedPath& theirs, const UnpairedPath& ours, Suspect& suspect) const {
  const Trace& trace = candidate_.trace();
  // A line that the reference never ran is the likeliest; otherwise the last op on the way.
  const auto is_new = [&](const OpInstance* instance) {
    return !instance->op->inputs.empty() &&
           !reference_sources_.contains(trace.text(trace.frames[line_of(trace, *instance->op)].source));
  };
  const auto found = std::find_if(ours.instances.rbegin(), ours.instances.rend(), is_new);
  if (!ours.instances.empty()) suspect.instance = found != ours.instances.rend() ? **found : *ours.instances.front();
  // Of that line's ops, the last says most.
  const auto is_on_its_line = [&](const OpInstance* instance) {
    return line_of(trace, *instance->op) == line_of(trace, *suspect.instance.op);
  };
  if (ours.has_attention) suspect.instance = **std::ranges::find_if(ours.instances, is_on_its_line);
  if (!theirs.instances.empty()) suspect.reference_instance = *theirs.instances.front();
  Contrast ops = contrast_ops(op_names(reference_, theirs.instances), op_names(candidate_, ours.instances));
  if (ops.reference != ops.candidate) suspect.contrasts.push_back(std::move(ops));
  if (trace.kind(*suspect.instance.op) == OpKind::kRandom && !ours.has_attention &&
      ours.instances.size() == theirs.instances.size()) {
    suspect.cause = DivergenceCause::kRandom;
  }
  if (theirs.instances.empty() == ours.instances.empty()) return;
  const OpInstance& lone = *(ours.instances.empty() ? theirs : ours).instances.front();
  const Node* const node = ours.instances.size() == 1 ? trace.find_node(lone.op->node) : nullptr;
  if (node != nullptr && node->key.leaf != 0 && candidate_.meaning(*lone.op).is_sum()) {
    suspect.cause = DivergenceCause::kGradientKept;
  } else if (lone.in_optimizer && !suspect.instance.in_optimizer) {
    suspect.cause = DivergenceCause::kNotUpdated;
    suspect.contrasts.clear();
  }
}

// What prepares a kernel's arguments or sums up its results is seldom at fault.
void ErrorFlow::blame_kernel(const UnpairedPath& theirs, const UnpairedPath& ours, double noise,
                             Suspect& suspect) const {
  const double tolerance =
      std::max(allowed_error(noise, ours.rounding, ErrorClass::kStable), floor_of(ErrorClass::kAmplifying));
  const auto kernels = suspect_kernels(reference_, theirs, candidate_, ours, tolerance, scale_);
  if (kernels.empty() || suspect.cause == DivergenceCause::kNotUpdated) return;
  suspect.instance = *kernels.front();
  if (suspect.cause != DivergenceCause::kComputation || kernels.size() == 1) return;
  suspect.cause = DivergenceCause::kOneOfKernels;
  suspect.contrasts = {contrast_ops(op_names(reference_, theirs.instances), op_names(candidate_, kernels))};
}

void ErrorFlow::blame_other_views(const UnpairedPath& theirs, const UnpairedPath& ours, const OpInstance& reader,
                                  Suspect& suspect) const {
  const Trace& trace = candidate_.trace();
  if (reader.partner != kNoInstance) suspect.reference_instance = reference_.instances()[reader.partner];
  const Op* const view = first_other_view(reference_.trace(), theirs, trace, ours);
  if (view != nullptr || theirs.views.size() != ours.views.size()) {
    suspect.cause = DivergenceCause::kLayout;
    // A view that is missing has no line, and belongs with the last one that is there.
    const Op* const last =
        !ours.views.empty() && ours.views.front()->module == reader.op->module ? ours.views.front() : nullptr;
    if (view != nullptr || last != nullptr)
      std::tie(suspect.instance, suspect.reference_instance) =
          std::pair(OpInstance{view != nullptr ? view : last}, OpInstance{});
  } else if (ours.starts.size() == 1 && ours.starts.front()->origin == Origin::kOutside) {
    const Label* const label = trace.label(*ours.starts.front());
    suspect.cause =
        label != nullptr || ours.starts.front()->requires_grad ? DivergenceCause::kWeights : DivergenceCause::kData;
    if (const Op* importer = trace.find_op(ours.starts.front()->op);
        importer != nullptr && trace.kind(*importer) == OpKind::kImport) {
      std::tie(suspect.instance, suspect.reference_instance) = std::pair(OpInstance{importer}, OpInstance{});
    }
  } else {
    suspect.contrasts.push_back({"input", "one tensor", "another"});
  }
}

}  // namespace opscope
