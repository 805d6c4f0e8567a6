#include "analysis/laws/training.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

namespace opscope::laws {

Training::Training(const Trace& recorded, StepRange range) : trace(recorded), steps(range), code(recorded) {
  add_events();
  Indices indices;
  add_uses(indices);
  add_gradients(indices);
  link_shards();
  follow_gradients();
}

void Training::add_events() {
  std::unordered_map<OptimizerId, std::size_t> latest;
  for (const LoopEvent& event : trace.loop_events) {
    if (!steps.contains(event.step)) continue;
    if (event.kind == LoopEventKind::kBackward) passes.push_back({&event, nullptr, event.after_op});
    if (event.kind != LoopEventKind::kUpdate) continue;
    const auto [known, is_new] = latest.try_emplace(event.optimizer, updates.size());
    // A step that calls its base class's is reported twice.
    if (!is_new && updates[known->second].event->step == event.step) {
      updates[known->second].event = &event;
      continue;
    }
    known->second = updates.size();
    const auto decisions = std::ranges::equal_range(trace.scaler_decisions, event.step, {}, &ScalerDecision::step);
    updates.push_back({&event, std::ranges::any_of(decisions, [&](const ScalerDecision& decision) {
                         return decision.skipped && (decision.optimizer == event.optimizer || decision.optimizer == 0);
                       })});
  }
  std::ranges::sort(updates, {}, &Update::event);
}

Parameter& Training::parameter_of(const Value& value, Indices& indices) {
  const auto [entry, is_new] = indices.try_emplace(identity_of(trace, value), parameters.size());
  return is_new ? parameters.emplace_back(Parameter{&value, trace.label(value)}) : parameters[entry->second];
}

void Training::add_uses(Indices& indices) {
  std::map<std::pair<std::uint64_t, OptimizerId>, const Update*> by_step;
  for (const Update& update : updates) by_step[{update.event->step, update.event->optimizer}] = &update;
  for (const ParameterState& state : trace.parameter_states) {
    const Value* const value = trace.find_value(state.parameter);
    const auto update = by_step.find({state.step, state.optimizer});
    if (value == nullptr || update == by_step.end()) continue;
    Parameter& parameter = parameter_of(*value, indices);
    if (state.is_initial && parameter.uses.empty()) parameter.initial = value;
    if (state.is_initial || update->second->was_skipped) continue;
    std::vector<Use>& uses = parameter.uses;
    if (!uses.empty() && uses.back().update == update->second) uses.pop_back();
    uses.push_back({update->second, &state, uses.empty() ? parameter.initial : uses.back().after, value,
                    trace.find_value(state.gradient)});
  }
}

void Training::add_gradients(Indices& indices) {
  for (const Mark& mark : trace.marks) {
    const Pass* const found = pass_at(mark.after_op + (mark.kind == MarkKind::kLoss ? 1 : 0));
    if (found == nullptr || found->event->step != mark.step) continue;
    Pass& pass = passes[static_cast<std::size_t>(found - passes.data())];
    const Value* const value = trace.find_value(mark.value);
    if (mark.kind == MarkKind::kLoss && pass.loss == nullptr && mark.after_op == pass.event->after_op)
      pass.loss = value;
    const Value* const leaf = mark.kind == MarkKind::kGradient ? trace.find_value(mark.subject) : nullptr;
    if (leaf == nullptr || value == nullptr) continue;
    pass.last_op = mark.after_op;
    parameter_of(*leaf, indices).gradients.push_back({&pass, value, leaf});
  }
}

// Sharded training computes with gathered copies of what the optimizer holds, and both have the module's label.
void Training::link_shards() {
  std::unordered_map<TextId, const Parameter*> shards;
  for (Parameter& parameter : parameters) {
    if (parameter.uses.empty()) continue;
    parameter.holder = &parameter;
    if (parameter.label == nullptr || parameter.label->name == 0 || !parameter.gradients.empty()) continue;
    const bool gets_gradients =
        std::ranges::any_of(parameter.uses, [](const Use& use) { return use.gradient != nullptr; });
    if (gets_gradients || parameter.label->placement != 0) shards[parameter.label->name] = &parameter;
  }
  for (Parameter& parameter : parameters) {
    if (parameter.holder != nullptr || parameter.label == nullptr) continue;
    if (const auto shard = shards.find(parameter.label->name); shard != shards.end()) parameter.holder = shard->second;
  }
}

void Training::follow_gradients() {
  for (Parameter& parameter : parameters) {
    std::map<OptimizerId, OpId> last_updates;
    auto next = parameter.gradients.begin();
    for (Use& use : parameter.uses) {
      const LoopEvent& end = *use.update->event;
      const OpId boundary = std::exchange(last_updates[end.optimizer], end.after_op);
      while (next != parameter.gradients.end() && next->pass->event < &end) ++next;
      if (use.gradient == nullptr) continue;
      follow_gradient(trace, code, *use.gradient, boundary, use.chain);
      // DDP hands a gradient back from a bucket, in which its own past cannot be told from the others'.
      for (auto own = next; own != parameter.gradients.begin() && use.chain.ends_in_bucket && !use.chain.is_carried;) {
        if ((--own)->pass->last_op <= boundary) break;
        if (own->pass->event->after_op < use.chain.oldest)
          follow_gradient(trace, code, *own->value, boundary, use.chain);
      }
    }
  }
}

std::vector<const LoopEvent*> Training::events(LoopEventKind kind) const {
  std::vector<const LoopEvent*> found;
  for (const LoopEvent& event : trace.loop_events) {
    if (event.kind == kind) found.push_back(&event);
  }
  return found;
}

const Pass* Training::pass_at(OpId op) const {
  const auto next = std::ranges::lower_bound(passes, op, {}, [](const Pass& pass) { return pass.event->after_op; });
  return next == passes.begin() ? nullptr : &*std::prev(next);
}

std::span<const Op> Training::ops_between(OpId after, OpId last) const {
  return {std::ranges::upper_bound(trace.ops, std::min(after, last), {}, &Op::id),
          std::ranges::upper_bound(trace.ops, last, {}, &Op::id)};
}

std::span<const Op> Training::ops_before(const Pass& pass) const {
  return ops_between(&pass == passes.data() ? 0 : (&pass - 1)->last_op, pass.event->after_op);
}

std::vector<const Pass*> Training::sampled_passes() const {
  constexpr std::size_t kFirst = 4;
  constexpr std::size_t kSpread = 6;
  constexpr std::size_t kMostLines = 16;
  std::map<StackId, std::vector<const Pass*>> by_line;
  for (const Pass& pass : passes) {
    if (pass.loss != nullptr && (by_line.size() < kMostLines || by_line.contains(pass.event->stack)))
      by_line[pass.event->stack].push_back(&pass);
  }
  std::vector<const Pass*> sample;
  for (const auto& [stack, all] : by_line) {
    for (std::size_t i = 0; i < kFirst + kSpread; ++i)
      sample.push_back(all[i < kFirst ? std::min(i, all.size() - 1) : (all.size() - 1) * (i - kFirst + 1) / kSpread]);
  }
  std::ranges::sort(sample);
  sample.erase(std::ranges::unique(sample).begin(), sample.end());
  return sample;
}

std::string Training::name_of(const Parameter& parameter) const {
  return std::string(trace.text(parameter.label == nullptr ? 0 : parameter.label->name));
}

OpPlace Training::locate(const LoopEvent& event) const {
  const Phase phase = event.kind == LoopEventKind::kBackward       ? Phase::kBackward
                      : event.kind <= LoopEventKind::kNewOptimizer ? Phase::kOptimizer
                      : event.kind <= LoopEventKind::kBatch        ? Phase::kInput
                                                                   : Phase::kForward;
  return opscope::locate(trace, Op{.step = event.step, .stack = event.stack, .phase = phase});
}

std::optional<std::uint64_t> checksum_of(const Trace& trace, const Value* value) {
  const auto digest = value == nullptr || value->digest.rearranged ? std::nullopt : trace.digest(*value);
  return digest && !digest->is_brief ? std::optional(digest->checksum) : std::nullopt;
}

bool is_all_zero(const Trace& trace, const Value* value) {
  const auto counts = value == nullptr ? std::nullopt : trace.digest_counts(*value);
  return counts && counts->count != 0 && counts->zero == counts->count;
}

bool is_finite_nonzero(const Trace& trace, const Value* value) {
  const auto counts = value == nullptr ? std::nullopt : trace.digest_counts(*value);
  return counts && counts->nonfinite() == 0 && counts->zero != counts->count;
}

bool is_unchanged(const Trace& trace, const Value* before, const Value* after) {
  if (before == after) return before != nullptr;
  const auto checksum = checksum_of(trace, before);
  return checksum && checksum == checksum_of(trace, after);
}

bool never_changes(const Trace& trace, const Parameter& parameter) {
  const std::vector<Gradient>& all = parameter.gradients;
  return !all.empty() && is_unchanged(trace, all.front().parameter, all.back().parameter) &&
         is_unchanged(trace, all.front().parameter, all[all.size() / 2].parameter);
}

const Value* first_input(const Trace& trace, const Op& op) {
  return op.inputs.empty() ? nullptr : trace.find_value(op.inputs.front().value);
}

const Value* first_output(const Trace& trace, const Op& op) {
  return op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
}

std::optional<double> rate_of(const Trace& trace, const Use& use) {
  return trace.setting(trace.settings_of(*use.state), "lr");
}

double loss_scale_in(const Trace& trace, std::uint64_t step) {
  for (const Mark& mark : std::ranges::equal_range(trace.marks, step, {}, &Mark::step)) {
    const Value* const scale = mark.kind == MarkKind::kLossScale ? trace.find_value(mark.value) : nullptr;
    if (const auto digest = scale == nullptr ? std::nullopt : trace.digest(*scale)) return digest->max;
  }
  return 1;
}

std::optional<std::int32_t> number_in(const Trace& trace, const Op& op, std::string_view slot) {
  for (const Scalar& scalar : op.scalars) {
    if (scalar.kind != ScalarKind::kText && trace.slot_name(op, scalar.slot) == slot)
      return static_cast<std::int32_t>(scalar.bits);
  }
  return std::nullopt;
}

}  // namespace opscope::laws
