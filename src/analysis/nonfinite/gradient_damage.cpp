#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/nonfinite/cause.h"
#include "analysis/nonfinite/damage.h"
#include "trace/leaps.h"

namespace opscope {
namespace {

// What the rest of the run says about a step whose gradients are not finite.
class TrainingHistory {
 public:
  TrainingHistory(const Lineage& lineage, Progress progress)
      : lineage_(lineage), trace_(lineage.trace()), is_running_(progress == Progress::kRunning) {
    std::set<std::uint64_t> nonfinite_steps;
    for (const Mark& mark : trace_.marks) {
      const Value* const value = trace_.find_value(mark.value);
      if (value == nullptr) continue;
      if (mark.kind == MarkKind::kLossScale) scales_[mark.step] = trace_.digest(*value).value_or(Digest{}).max;
      if (mark.kind != MarkKind::kGradient) continue;
      clean_steps_.insert(mark.step);
      if (lineage.worst_nonfinite(*value)) nonfinite_steps.insert(mark.step);
    }
    for (const std::uint64_t step : nonfinite_steps) clean_steps_.erase(step);

    const auto update =
        std::find_if(trace_.ops.rbegin(), trace_.ops.rend(), [&](const Op& op) { return is_update(op); });
    if (update != trace_.ops.rend()) last_update_ = update->id;
  }

  std::optional<Harmlessness> excuse(const Damage& damage, OpId when) const {
    if (scales_.contains(damage.step)) {
      return lower_scale_cures(damage) ? std::optional(Harmlessness::kLossScale) : std::nullopt;
    }
    if (damage.kind == DamageKind::kLoss) {
      return is_scaled_by_hand(damage) ? std::optional(Harmlessness::kLossScale) : std::nullopt;
    }
    // The last case is loss scaling written by hand that happens to skip the last step.
    const bool is_handled =
        is_running_ || last_update_ > when || (last_update_ != 0 && is_scaled_overflow(damage.culprit));
    return is_handled ? std::optional(Harmlessness::kGradientHandled) : std::nullopt;
  }

 private:
  bool is_update(const Op& op) const {
    return op.phase == Phase::kOptimizer && std::ranges::any_of(op.outputs, [&](const Port& port) {
             const Value* const value = trace_.find_value(port.value);
             if (value == nullptr || value->origin != Origin::kComputed) return false;
             const Label* const label = trace_.label(*value);
             return label != nullptr && label->role == Role::kParameter;
           });
  }

  // The loss was one finite number until its last ops scaled it.
  bool is_scaled_by_hand(const Damage& damage) const {
    const Birth& birth = damage.culprit;
    if (!is_overflow(lineage_, birth) || birth.nonfinite_kind == NonFiniteKind::kNan) return false;
    NonFiniteKind nonfinite_kind = damage.nonfinite_kind;
    for (const Value* value = damage.value; value != nullptr;) {
      if (trace_.element_count(*value) != 1 || !is_scaling(*value)) return false;
      if (value == birth.value) return true;
      const Link& link = *lineage_.link(*value, nonfinite_kind);
      value = link.previous;
      nonfinite_kind = link.previous_kind;
    }
    return false;
  }

  bool is_scaling(const Value& value) const {
    const Op* const op = value.origin == Origin::kComputed ? trace_.find_op(value.op) : nullptr;
    if (op == nullptr) return value.origin == Origin::kView;
    const OpMeaning& meaning = trace_.meaning(*op);
    const auto inputs = lineage_.inputs_of(*op, 0);
    const auto is_number = [&](const Value* input) { return trace_.element_count(*input) == 1; };
    return meaning.has(kLinear) && std::ranges::all_of(inputs, is_number) &&
           std::ranges::count(inputs, true, &Value::requires_grad) <= 1 &&
           (meaning.singularity == Singularity::kNone || inputs.size() == 1 || !inputs.back()->requires_grad);
  }

  bool is_scaled_overflow(const Birth& birth) const {
    return lineage_.is_scaled(*birth.value) && is_overflow(lineage_, birth);
  }

  bool lower_scale_cures(const Damage& damage) const {
    if (!is_scaled_overflow(damage.culprit)) return false;
    const double sufficient_scale = scales_.at(damage.step) / overflow_factor(damage.culprit);
    const bool recovers = is_running_ || clean_steps_.upper_bound(damage.step) != clean_steps_.end();
    return sufficient_scale >= (recovers ? kUselessScale : 1.0);
  }

  // By how much the result exceeded its type. Only a cast shows that; for other ops, barely is assumed.
  double overflow_factor(const Birth& birth) const {
    const auto inputs = lineage_.inputs_of(*birth.op, birth.item);
    const OpRole role = trace_.meaning(*birth.op).role;
    if (inputs.size() != 1 || (role != OpRole::kCast && role != OpRole::kCopy)) return 1;
    const Digest input = trace_.digest(*inputs.front()).value_or(Digest{});
    return std::max(1.0, std::max(-input.min, input.max) / traits(trace_.layout(*birth.value).dtype).largest);
  }

  const Lineage& lineage_;
  const Trace& trace_;
  bool is_running_;  // so the program may yet recover
  std::map<std::uint64_t, double> scales_;
  std::set<std::uint64_t> clean_steps_;
  OpId last_update_ = 0;
};

}  // namespace

void find_training_damage(const Lineage& lineage, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  const TrainingHistory history(lineage, progress);
  for (const Mark& mark : trace.marks) {
    const Value* const value = trace.find_value(mark.value);
    // The non-finite elements of a larger root may have a zero seed; if they matter, the gradients will show it.
    const bool is_loss = mark.kind == MarkKind::kLoss && value != nullptr && trace.element_count(*value) == 1;
    if (!is_loss && mark.kind != MarkKind::kGradient) continue;
    auto damage = as_damage(lineage, is_loss ? DamageKind::kLoss : DamageKind::kGradient, mark.step, value);
    if (!damage) continue;
    if (const auto reason = history.excuse(*damage, mark.after_op)) {
      report.excused.push_back({*reason, damage->culprit});
      continue;
    }
    if (const Value* leaf = trace.find_value(mark.subject)) damage->subject = leaf;
    damage->step_was_skipped = !is_loss && trace.scaler_skipped(mark.step).value_or(false);
    report.damage.push_back(*damage);
  }
}

}  // namespace opscope
