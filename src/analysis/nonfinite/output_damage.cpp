#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "analysis/nonfinite/damage.h"

namespace opscope {
namespace {

// No hook sees a model return, so its outputs are taken to be what is read outside any module, or never read.
class ModelOutputs {
 public:
  explicit ModelOutputs(const Lineage& lineage) : lineage_(lineage), trace_(lineage.trace()) {
    for (const Op& op : trace_.ops) note_reads(op);
    std::unordered_set<StorageId> written_later;
    for (const Value& value : trace_.values | std::views::reverse) {
      const bool is_last_write = value.origin == Origin::kComputed && written_later.insert(value.storage).second;
      if (!has_nan(value)) {
        if (read_.contains(value.id)) read_.insert(value.sources.begin(), value.sources.end());
        if (read_outside_.contains(value.id)) note_finite_part(value);
        continue;
      }
      if (!is_last_write && value.origin == Origin::kComputed) read_.insert(value.id);
      for (auto* set : {&read_, &read_outside_}) {
        if (set->contains(value.id)) set->insert(value.sources.begin(), value.sources.end());
      }
    }
  }

  bool is_output(const Op& op, const Value& value) const {
    if (op.module == 0 || op.phase != Phase::kForward || value.origin != Origin::kComputed) return false;
    return is_read_outside(value) || std::ranges::none_of(op.outputs, [&](const Port& port) {
             return read_.contains(port.value) || read_outside_.contains(port.value);
           });
  }

  bool is_read_outside(const Value& value) const { return read_outside_.contains(value.id); }
  bool is_repaired_outside(const Birth* birth) const { return repaired_.contains(birth); }

 private:
  bool has_nan(const Value& value) const { return lineage_.link(value, Flaw::kNan) != nullptr; }

  void note_finite_part(const Value& part) {
    for (const ValueId id : part.sources) {
      const Value* const whole = trace_.find_value(id);
      if (whole != nullptr && has_nan(*whole)) repaired_.insert(lineage_.link(*whole, Flaw::kNan)->birth);
    }
  }

  void note_reads(const Op& op) {
    const bool is_outside = op.module == 0 && op.phase != Phase::kBackward;
    for (const Value* input : lineage_.inputs_of(op, 0)) {
      (is_outside ? read_outside_ : read_).insert(input->id);
      if (!is_outside || !has_nan(*input)) continue;
      const bool repairs = std::ranges::any_of(op.outputs, [&](const Port& port) {
        const Value* const output = trace_.find_value(port.value);
        return output != nullptr && is_floating(trace_.layout(*output).dtype) && !has_nan(*output);
      });
      if (repairs) repaired_.insert(lineage_.link(*input, Flaw::kNan)->birth);
    }
  }

  const Lineage& lineage_;
  const Trace& trace_;
  std::unordered_set<ValueId> read_;
  std::unordered_set<ValueId> read_outside_;
  std::unordered_set<const Birth*> repaired_;
};

}  // namespace

void find_output_damage(const Lineage& lineage, bool trains, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  std::optional<ModelOutputs> outputs;
  for_each_output(trace, [&](const Op& op, const Value& value) {
    const Link* const link = lineage.link(value, Flaw::kNan);
    if (link == nullptr) return;
    // In training the loss decides about these; and a metric or a preprocessing module is no model.
    if (value.requires_grad && (trains || progress == Progress::kRunning)) return;
    const bool is_born_inside = link->birth->nature == Nature::kComputed && link->birth->op->module != 0;
    if (!link->passed_through_model && (trains || !is_born_inside)) return;
    if (!outputs) outputs.emplace(lineage);
    // The model returned an Inf, and what the program made of it is NaN.
    const bool is_late_nan = !trains && op.module == 0 && is_born_inside && link->birth->flaw != Flaw::kNan;
    if (!is_late_nan && !outputs->is_output(op, value)) return;
    const bool is_unread_statistic = trace.element_count(value) == 1 && !outputs->is_read_outside(value);
    if (trains && (is_unread_statistic || outputs->is_repaired_outside(link->birth))) return;
    if (const auto damage = as_damage(lineage, DamageKind::kOutput, op.step, &value)) report.damage.push_back(*damage);
  });
}

}  // namespace opscope
