#include "analysis/compare/blame/error_flow.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/compare/measure/loss_scale.h"
#include "analysis/compare/measure/optimizers.h"
#include "analysis/links.h"

namespace opscope {
namespace {

double rms_of(const Trace& trace, const Value& value) { return trace.digest(value).value_or(Digest{}).rms; }

double typical_gradient(const Trace& trace, const StepIndex& step, double scale) {
  double squares = 0;
  double count = 0;
  for (const auto& [named, mark] : step.gradients) {
    const Digest digest = trace.digest(*trace.find_value(mark->value)).value_or(Digest{});
    squares += digest.rms * digest.rms * static_cast<double>(digest.count);
    count += static_cast<double>(digest.count);
  }
  return count == 0 ? 0 : std::sqrt(squares / count) / scale;
}

}  // namespace

ErrorFlow::ErrorFlow(const RunIndex& reference, const RunIndex& candidate, const NamedPairs& named,
                     const CompareOptions& options, FlowMemory& memory, Comparison& result,
                     std::vector<TensorRow>* rows)
    : reference_(reference),
      candidate_(candidate),
      named_(named),
      options_(options),
      memory_(memory),
      result_(result),
      rows_(rows),
      states_(candidate.trace().values.size()),
      reference_noise_(reference.trace().values.size()) {
  for (const Frame& frame : reference.trace().frames) reference_sources_.insert(reference.trace().text(frame.source));
  is_adaptive_ = has_adaptive_optimizer(candidate.trace());
  memory_.optimizers_differ |= optimizers_differ(reference.trace(), candidate.trace());
}

void ErrorFlow::follow_step(const StepIndex& reference, const StepIndex& candidate, bool are_alike) {
  const std::uint64_t number = step_ = candidate.number;
  reference_step_ = reference.number;
  are_alike_ = are_alike;
  memory_.optimizers_differ |= update_settings_differ(reference_.trace(), reference.number, candidate_.trace(), number);
  take_up_after_gap(reference, candidate);
  scale_ = relative_loss_scale(reference_, candidate_, number, options_);
  if (scale_ != 1 && std::ranges::count(result_.loss_scales, scale_) == 0) result_.loss_scales.push_back(scale_);
  forward_values_.clear();
  agreeing_paths_.clear();
  gradient_cut_.reset();
  scale_left_in_ = 0;
  const bool is_skipped = scale_ != 1 && was_skipped(reference_, reference) != was_skipped(candidate_, candidate);
  if (is_skipped && !std::exchange(memory_.has_skipped, true)) {
    result_.warnings.push_back({.kind = WarningKind::kSkippedInOneRun, .step = number});
  }

  // Each is checked as soon as it exists, since later work carries its error on.
  struct Join {
    const Mark* reference;
    const Mark* candidate;
    std::size_t named;
  };
  std::vector<Join> joins;
  for (std::size_t i = 0;
       are_alike && reference.losses.size() == candidate.losses.size() && i < candidate.losses.size(); ++i) {
    joins.push_back({reference.losses[i], candidate.losses[i], 0});
  }
  for (const auto& [named, mark] : candidate.gradients) {
    memory_.has_gradients = true;
    if (const auto* other = named_.partner_in(reference.gradients, named); other != nullptr && !is_skipped)
      joins.push_back({*other, mark, named});
  }
  std::ranges::sort(joins, std::greater{}, [](const Join& join) { return join.candidate; });
  const double typical_rms = typical_gradient(reference_.trace(), reference, 1);
  const auto join_up_to = [&](OpId next_op) {
    for (; !joins.empty() && joins.back().candidate->after_op < next_op; joins.pop_back()) {
      const Join& join = joins.back();
      if (join.candidate->kind == MarkKind::kLoss) {
        join_loss(*join.reference, *join.candidate);
      } else {
        join_gradient(join.named, *join.reference, *join.candidate, typical_rms);
      }
    }
  };

  for (const OpInstance& instance : candidate_.instances_of(candidate)) {
    join_up_to(instance.op->id);
    if (is_skipped && instance.op->phase != Phase::kForward) continue;
    follow_instance(instance);
  }
  join_up_to(std::numeric_limits<OpId>::max());
  if (!is_skipped) judge_detach(candidate);
  if (!is_skipped) check_for_drift(candidate);
  if (reference.is_finished && candidate.is_finished && !is_skipped) find_missing_gradients(reference, candidate);
  if (end_alike(reference, candidate)) {
    join_updates(reference, candidate);
    if (are_alike) join_final_values(reference, candidate);
  }
  if (is_skipped) forget_parameters();
}

// What was not followed op by op has done to the parameters and the optimizer's state is for the ends to judge.
void ErrorFlow::take_up_after_gap(const StepIndex& reference, const StepIndex& candidate) {
  const bool follows_on = step_ == 0 ? reference.number == 0
                                     : reference_.steps().contains(step_ - 1) && candidate_.steps().contains(step_ - 1);
  if (are_alike_ && follows_on) return;
  for (const auto& [named, ours] : candidate.updates) {
    const auto* const theirs = named_.partner_in(reference.updates, named);
    if (theirs == nullptr || theirs->before == nullptr || ours.before == nullptr) continue;
    const auto difference =
        measure_difference(reference_.trace(), *theirs->before, candidate_.trace(), *ours.before, 1);
    if (!difference || difference->is_discrete) continue;
    const auto error = static_cast<float>(difference->error);
    for (const Value* value : written_values(candidate_.trace(), *ours.before))
      states_[candidate_.position(*value)] = {.error = error, .noise = error, .is_known = true};
  }
}

// After an update in one run only, they may differ by any amount.
void ErrorFlow::forget_parameters() {
  const Trace& trace = candidate_.trace();
  for (const Value& value : trace.values) {
    const Label* const label = trace.label(value);
    if (label != nullptr && label->role == Role::kParameter)
      states_[candidate_.position(value)] = {.noise = kMostError, .is_known = true};
  }
}

ErrorFlow::State& ErrorFlow::state(const Value& value) {
  State& own = states_[candidate_.position(value)];
  if (!own.is_known) {
    own = inherited_state(value);
    own.is_known = true;
  }
  return own;
}

// For a value that no followed op has computed.
ErrorFlow::State ErrorFlow::inherited_state(const Value& value) {
  const Trace& trace = candidate_.trace();
  State own;
  if (value.origin == Origin::kComputed || value.origin == Origin::kUninitialized) {
    own.error = own.noise = 1;
  } else if (value.origin == Origin::kOutside && trace.label(value) == nullptr) {
    own.error = own.noise = static_cast<float>(memory_.host_noise);
  }
  for (const ValueId id : value.sources) {
    const Value* const source = trace.find_value(id);
    if (source == nullptr) return {.error = 1, .noise = 1};
    if (source->origin == Origin::kUninitialized && is_filled(trace, value)) continue;
    // All of the whole's error may lie in the part.
    const auto counts =
        static_cast<double>(trace.element_count(*source)) / static_cast<double>(trace.element_count(value));
    const double own_rms = counts > 1 ? rms_of(trace, value) : 0;
    const double weight =
        own_rms > 0 ? std::max(1.0, std::sqrt(std::min(counts, kMostConcentration)) * rms_of(trace, *source) / own_rms)
                    : 1;
    // A view's sources are computed values or merges of those, so this goes only a few levels deep.
    const State& part = states_[candidate_.position(*source)];
    absorb(own, part.is_known || source->origin != Origin::kView ? state(*source) : State{.error = 1, .noise = 1},
           weight);
    if (value.sources.size() == 1) {
      own.additions = part.additions;
      own.terms_error = part.terms_error;
    }
  }
  return own;
}

void ErrorFlow::absorb(State& whole, const State& part, double weight) {
  const auto weighted = [&](float error) { return static_cast<float>(std::min(kMostError, error * weight)); };
  if (part.suspect != 0 && (whole.suspect == 0 || part.suspect < whole.suspect)) whole.suspect = part.suspect;
  if (whole.setting == 0) whole.setting = part.setting;
  whole.error = std::max(whole.error, weighted(part.error));
  whole.noise = std::max(whole.noise, weighted(part.noise));
  whole.is_scaled |= part.is_scaled;
}

std::optional<Difference> ErrorFlow::measure(const Value& reference, const Value& candidate) const {
  return measure_difference(reference_.trace(), reference, candidate_.trace(), candidate, scale_);
}

void ErrorFlow::follow_instance(const OpInstance& instance) {
  const bool is_paired = instance.partner != kNoInstance;
  if (is_paired && (!instance.in_optimizer || options_.exact)) {
    follow_pair(reference_.instances()[instance.partner], instance);
  } else {
    follow_unpaired(instance);
    if (is_paired) judge_optimizer_pair(reference_.instances()[instance.partner], instance);
  }
}

// A cast's result can be held against the value that its input was held against.
void ErrorFlow::follow_cast(const OpInstance& instance, const State& inflow, const Value& output) {
  const std::uint32_t partner = state(*inputs_.front()).partner;
  if (partner == 0) return;
  const Value& reference = reference_.trace().values[partner - 1];
  const auto difference = measure(reference, output);
  if (!difference || difference->is_partial) return;
  State& own = states_[candidate_.position(output)];
  Inflow cast_input;
  absorb(cast_input, inflow);
  const auto cause = own.suspect == 0 ? judge_precision(instance, cast_input, output, *difference) : std::nullopt;
  if (cause) add_suspect(own, {*cause, instance, {}, difference->error, own.noise, &reference, &output});
  record_measurement(own, reference, *difference, kSurvivalMargin);
}

void ErrorFlow::follow_unpaired(const OpInstance& instance) {
  const Trace& trace = candidate_.trace();
  const OpMeaning& meaning = candidate_.meaning(*instance.op);
  candidate_.inputs(instance, inputs_);
  candidate_.outputs(instance, outputs_);
  State inflow{.is_known = true};
  for (const Value* input : inputs_) absorb(inflow, state(*input));
  for (const Value* output : outputs_) {
    State& own = states_[candidate_.position(*output)] = inflow;
    const DType dtype = trace.layout(*output).dtype;
    const auto rounding = static_cast<float>(rounding_of(dtype));
    const bool may_jump = (!is_floating(dtype) || meaning.has(kDiscontinuous)) && inflow.noise > 0;
    own.error = may_jump ? 1 : std::hypot(own.error, rounding);
    own.noise = may_jump && own.suspect == 0 ? 1 : std::hypot(own.noise, rounding);
    if (instance.op->phase == Phase::kBackward) {
      // Checkpointing computes a forward value again.
      const auto twin = forward_values_.find(trace.digest(*output).value_or(Digest{}).checksum);
      if (twin != forward_values_.end() && twin->second->layout == output->layout) own = state(*twin->second);
    }
    if (meaning.keeps_values() && inputs_.size() == 1) follow_cast(instance, inflow, *output);
    if (instance.partner == kNoInstance) add_row(nullptr, nullptr, &instance, output, std::nullopt, 0);
  }
}

ErrorFlow::Inflow ErrorFlow::gather_inputs(const OpInstance& reference_instance, const OpInstance& instance) {
  const OpMeaning& meaning = candidate_.meaning(*instance.op);
  reference_.inputs(reference_instance, reference_inputs_);
  candidate_.inputs(instance, inputs_);
  const auto error_between = [&](std::size_t a, std::size_t b) {
    return measure(*reference_inputs_[a], *inputs_[b]).value_or(Difference{.error = kMostError}).error;
  };
  const bool is_same_count = inputs_.size() == reference_inputs_.size();
  if (meaning.has(kCommutative) && is_same_count && inputs_.size() == 2 && error_between(0, 0) > kLargeError &&
      error_between(0, 1) + error_between(1, 0) < error_between(0, 0) + error_between(1, 1)) {
    std::swap(reference_inputs_[0], reference_inputs_[1]);
  }
  const double output_rms = (meaning.is_sum() || meaning.bias_input >= 0) && !outputs_.empty()
                                ? rms_of(candidate_.trace(), *outputs_.front())
                                : 0;

  Inflow inflow;
  inflow.is_identical = is_same_count;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Value& input = *inputs_[i];
    const Value* const reference = i < reference_inputs_.size() ? reference_inputs_[i] : nullptr;
    // An optional tensor on one side shifts those after it.
    const bool is_seen =
        reference != nullptr && (is_same_count || i == 0) && compare_input(*reference, input, instance);
    if (!is_seen && reference != nullptr && inflow.unseen == nullptr) {
      inflow.unseen_reference = reference;
      inflow.unseen = &input;
    }
    const State& own = state(input);
    const bool is_term = meaning.is_sum() || static_cast<int>(i) == meaning.bias_input;
    const double weight = is_term && output_rms > 0 ? rms_of(candidate_.trace(), input) / output_rms : 1;
    absorb(inflow, own, std::min(1.0, weight));
    const DType dtype = candidate_.trace().layout(input).dtype;
    inflow.rounding = std::max(inflow.rounding, rounding_of(dtype));
    inflow.has_floats |= is_floating(dtype);
    inflow.is_identical &= is_seen && own.error == 0;
    inflow.additions = std::max(inflow.additions, own.additions);
    inflow.terms_error += static_cast<float>(weight * (own.additions != 0 ? own.terms_error : own.error));
    if (meaning.reads_number()) {
      memory_.host_noise = std::max<double>(memory_.host_noise, own.noise);
      confirm_suspect(own, {Subject::kNumberRead}, false);
    }
    // For a pipeline's stage, this is what the loss is for a whole model.
    if (meaning.role == OpRole::kSend) confirm_suspect(own, {Subject::kSentTensor}, true);
  }
  return inflow;
}

// `suspect_number` is the suspect that an earlier result of the same op has become, if any.
void ErrorFlow::judge_output(const OpInstance& reference_instance, const OpInstance& instance, const Inflow& inflow,
                             const Value& reference, const Value& output, const Difference& difference,
                             std::uint32_t& suspect_number) {
  State& own = states_[candidate_.position(output)];
  // The op that makes use of it is to blame, if any does.
  if (options_.exact && candidate_.may_hold_junk(output) && !candidate_.is_final(output)) return;
  memory_.any_bit_differs |=
      !difference.is_identical && (!candidate_.may_hold_junk(output) || candidate_.is_final(output));
  if (suspect_number != 0) {
    own.suspect = suspect_number;
  } else if (auto suspect = judge_pair(reference_instance, instance, inflow, output, difference)) {
    suspect->error = difference.error;
    if (suspect->cause == DivergenceCause::kAccumulation && own.additions != 0)
      own.noise = static_cast<float>(own.terms_error + std::max(inflow.rounding, difference.rounding));
    suspect->expected = own.noise;
    if (suspect->value == nullptr) std::tie(suspect->reference_value, suspect->value) = std::pair(&reference, &output);
    add_suspect(own, *std::move(suspect));
    suspect_number = own.suspect;
  } else if (own.suspect != 0 && difference.error > kLeastMargin * inflow.error && !difference.is_discrete &&
             inflow.error > 0) {
    // The op would have magnified the noise as much.
    own.noise = std::max(own.noise, static_cast<float>(inflow.noise * difference.error / inflow.error));
  }
}

void ErrorFlow::follow_pair(const OpInstance& reference_instance, const OpInstance& instance) {
  reference_.outputs(reference_instance, reference_outputs_);
  candidate_.outputs(instance, outputs_);
  const Inflow inflow = gather_inputs(reference_instance, instance);
  const std::size_t paired_outputs = outputs_.size() == reference_outputs_.size()
                                         ? outputs_.size()
                                         : std::min<std::size_t>(1, reference_outputs_.size());
  std::uint32_t suspect_number = 0;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Value& output = *outputs_[i];
    const Value* const reference = i < paired_outputs ? reference_outputs_[i] : nullptr;
    State& own = states_[candidate_.position(output)] = {.is_known = true};
    absorb(own, inflow);
    const auto difference = reference != nullptr ? measure(*reference, output) : std::nullopt;
    const double rounding = std::max(inflow.rounding, difference ? difference->rounding : 0);
    own.noise = static_cast<float>(std::hypot(own.noise, rounding));
    // The other ranks' errors show only when a part of it is read.
    if (!difference && candidate_.trace().kind(*instance.op) == OpKind::kCollective && own.suspect == 0)
      own.error = own.noise = 1;
    const double expected = own.noise;
    if (candidate_.meaning(*instance.op).is_sum() && difference && difference->rounding > kLowPrecision) {
      own.additions = inflow.additions + 1;
      own.terms_error = inflow.terms_error;
    }
    // Later results may be workspaces or a generator's state.
    if (difference && (i == 0 || !difference->is_discrete) && !candidate_.trace().is_opaque(output))
      judge_output(reference_instance, instance, inflow, *reference, output, *difference, suspect_number);
    if (difference && (!difference->is_partial || difference->error > kSurvivalMargin * own.noise))
      record_measurement(own, *reference, *difference, kSurvivalMargin);
    if (instance.op->phase == Phase::kForward) {
      forward_values_[candidate_.trace().digest(output).value_or(Digest{}).checksum] = &output;
      if (difference && candidate_.is_final(output) && reference_.is_final(*reference))
        confirm_suspect(own, {Subject::kAnyResult}, false);
    }
    add_row(&reference_instance, reference, &instance, &output, difference, expected);
  }
}

void ErrorFlow::record_measurement(State& own, const Value& reference, const Difference& difference, double margin) {
  own.error = static_cast<float>(difference.error);
  own.is_scaled = difference.scale != 1;
  own.partner = static_cast<std::uint32_t>(reference_.position(reference) + 1);
  const bool stands_out = difference.is_discrete ? difference.error > 0
                                                 : difference.error > margin * own.noise ||
                                                       (difference.count >= kFewestForShift &&
                                                        difference.shift > kShiftMargin * margin * own.noise);
  if (!stands_out) own.suspect = 0;
  if (own.suspect == 0) own.noise = own.error;
  if (difference.is_identical) own.setting = 0;
  reference_noise_[reference_.position(reference)] = own.noise;
}

void ErrorFlow::add_suspect(State& own, Suspect suspect) {
  const auto number = static_cast<std::uint32_t>(suspects_.size() + 1);
  if (suspect.is_setting && own.setting == 0) own.setting = number;
  if (suspect.cause == DivergenceCause::kScaleLeftIn && scale_left_in_ == 0) scale_left_in_ = number;
  suspect.is_confirmed |= options_.exact;
  suspects_.push_back(std::move(suspect));
  own.suspect = number;
}

void ErrorFlow::confirm_suspect(const State& own, const Subject& subject, bool is_trained) {
  if (is_trained && own.setting != 0) suspects_[own.setting - 1].is_confirmed = true;
  if (own.suspect == 0) return;
  Suspect& suspect = suspects_[own.suspect - 1];
  // Low precision is at fault only if it ruins something, and a metric or a difference of equals is easily ruined.
  const bool is_precision = suspect.cause == DivergenceCause::kAmplified ||
                            suspect.cause == DivergenceCause::kUnderflow ||
                            suspect.cause == DivergenceCause::kAccumulation;
  if (is_precision && (own.error < kRuinedError || (!is_trained && memory_.has_gradients))) return;
  const bool is_of_number = suspect.value != nullptr && candidate_.trace().element_count(*suspect.value) == 1;
  if (memory_.is_resumed && is_of_number && !is_trained) return;
  suspect.is_confirmed = true;
  suspect.add_consequence({subject, step_, own.error});
}

void ErrorFlow::add_row(const OpInstance* reference_instance, const Value* reference, const OpInstance* instance,
                        const Value* value, const std::optional<Difference>& difference, double expected) {
  if (rows_ == nullptr) return;
  TensorRow& row = rows_->emplace_back(TensorRow{.candidate = {instance->op, value}});
  if (reference != nullptr) row.reference = {reference_instance->op, reference};
  if (!difference) return;
  row.scale = static_cast<float>(difference->scale);
  row.error = static_cast<float>(difference->error);
  row.expected = static_cast<float>(allowed_error_of_op(expected, candidate_.meaning(*instance->op)));
}

}  // namespace opscope
