#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/nonfinite/damage.h"

namespace opscope {
namespace {

// What the program does with NaN values outside any module.
class OutsideUses {
 public:
  explicit OutsideUses(const Lineage& lineage) : lineage_(lineage), trace_(lineage.trace()) {
    for (const Op& op : trace_.ops) {
      if (op.module == 0 && op.phase != Phase::kBackward) note_reads(op);
    }
    for (const Value& value : trace_.values | std::views::reverse) {
      if (!is_read(value)) continue;
      if (has_nan(value)) {
        read_.insert(value.sources.begin(), value.sources.end());
      } else {
        note_finite_part(value);
      }
    }
  }

  bool is_read(const Value& value) const { return read_.contains(value.id); }
  bool is_repaired(const Birth* birth) const { return repaired_.contains(birth); }

 private:
  bool has_nan(const Value& value) const { return lineage_.link(value, NonFiniteKind::kNan) != nullptr; }

  void note_finite_part(const Value& part) {
    for (const ValueId id : part.sources) {
      const Value* const whole = trace_.find_value(id);
      if (whole != nullptr && has_nan(*whole)) repaired_.insert(lineage_.link(*whole, NonFiniteKind::kNan)->birth);
    }
  }

  void note_reads(const Op& op) {
    for (const Value* input : lineage_.inputs_of(op, 0)) {
      read_.insert(input->id);
      if (!has_nan(*input)) continue;
      const bool repairs = std::ranges::any_of(op.outputs, [&](const Port& port) {
        const Value* const output = trace_.find_value(port.value);
        return output != nullptr && is_floating(trace_.layout(*output).dtype) && !has_nan(*output);
      });
      if (repairs) repaired_.insert(lineage_.link(*input, NonFiniteKind::kNan)->birth);
    }
  }

  const Lineage& lineage_;
  const Trace& trace_;
  std::unordered_set<ValueId> read_;
  std::unordered_set<const Birth*> repaired_;
};

}  // namespace

void find_output_damage(const Lineage& lineage, bool trains, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  std::optional<OutsideUses> uses;
  for_each_output(trace, [&](const Op& op, const Value& value) {
    const Link* const link = lineage.link(value, NonFiniteKind::kNan);
    if (link == nullptr) return;
    // In training the loss decides about these; and a metric or a preprocessing module is no model.
    if (value.requires_grad && (trains || progress == Progress::kRunning)) return;
    const bool is_born_inside = link->birth->provenance == Provenance::kComputed && link->birth->op->module != 0;
    if (!link->passed_through_model && (trains || !is_born_inside)) return;
    if (!uses) uses.emplace(lineage);
    // The model returned an Inf, and what the program made of it is NaN.
    const bool is_late_nan =
        !trains && op.module == 0 && is_born_inside && link->birth->nonfinite_kind != NonFiniteKind::kNan;
    // A value may also leave a model through a hook or an attribute.
    const bool has_left_model = op.module != 0 && op.phase == Phase::kForward && value.origin == Origin::kComputed &&
                                (trace.is_model_output(value) || uses->is_read(value));
    if (!is_late_nan && !has_left_model) return;
    const bool is_unread_statistic = trace.element_count(value) == 1 && !uses->is_read(value);
    if (trains && (is_unread_statistic || uses->is_repaired(link->birth))) return;
    if (const auto damage = as_damage(lineage, DamageKind::kOutput, op.step, &value)) report.damage.push_back(*damage);
  });
}

}  // namespace opscope
