#include <algorithm>
#include <cctype>
#include <string>
#include <unordered_set>

#include "analysis/nonfinite/damage.h"
#include "analysis/summary.h"

namespace opscope {
namespace {

// No hook sees a model return, so its outputs are taken to be what is read outside any module, or never read.
class ModelOutputs {
 public:
  explicit ModelOutputs(const Lineage& lineage) : lineage_(lineage), trace_(lineage.trace()) {
    for (const Op& op : trace_.ops) note_reads(op);
    std::unordered_set<StorageId> written_later;
    for (auto value = trace_.values.rbegin(); value != trace_.values.rend(); ++value) {
      const bool is_last_write = value->origin == Origin::kComputed && written_later.insert(value->storage).second;
      if (!has_nan(*value)) {
        if (read_.contains(value->id)) read_.insert(value->sources.begin(), value->sources.end());
        continue;
      }
      if (!is_last_write && value->origin == Origin::kComputed) read_.insert(value->id);
      for (auto* set : {&read_, &read_outside_}) {
        if (set->contains(value->id)) set->insert(value->sources.begin(), value->sources.end());
      }
    }
  }

  bool is_output(const Op& op, const Value& value) const {
    if (op.module == 0 || op.phase != Phase::kForward || value.origin != Origin::kComputed) return false;
    return read_outside_.contains(value.id) ||
           std::ranges::none_of(op.outputs, [&](const Port& port) { return read_.contains(port.value); });
  }

  bool is_repaired_outside(const Birth* birth) const { return repaired_.contains(birth); }

 private:
  bool has_nan(const Value& value) const { return lineage_.link(value, Flaw::kNan) != nullptr; }

  void note_reads(const Op& op) {
    const bool is_outside = op.module == 0 && op.phase != Phase::kBackward;
    for (const Value* input : lineage_.inputs_of(op, 0)) {
      read_.insert(input->id);
      if (!is_outside || !has_nan(*input)) continue;
      read_outside_.insert(input->id);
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

template <class Visit>
void for_each_output(const Trace& trace, const Visit& visit) {
  for (const Op& op : trace.ops) {
    for (const Port& port : op.outputs) {
      if (const Value* value = trace.find_value(port.value)) visit(op, *value);
    }
  }
}

void find_output_damage(const Lineage& lineage, bool trains, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  std::optional<ModelOutputs> outputs;
  for_each_output(trace, [&](const Op& op, const Value& value) {
    const Link* const link = lineage.link(value, Flaw::kNan);
    if (link == nullptr || op.module == 0) return;
    // In training the loss decides about these; and a metric or a preprocessing module is no model.
    if (value.requires_grad && (trains || progress == Progress::kRunning)) return;
    const bool is_born_inside = link->birth->nature == Nature::kComputed && link->birth->op->module != 0;
    if (!link->passed_through_model && (trains || !is_born_inside)) return;
    if (!outputs) outputs.emplace(lineage);
    if (!outputs->is_output(op, value) || (trains && outputs->is_repaired_outside(link->birth))) return;
    if (const auto damage = as_damage(lineage, DamageKind::kOutput, op.step, &value)) report.damage.push_back(*damage);
  });
}

bool reads_parameter(const Lineage& lineage, const Op& op) {
  return std::ranges::any_of(lineage.inputs_of(op, 0), [&](const Value* input) {
    const Label* const label = lineage.trace().label(*input);
    return label != nullptr && label->role == Role::kParameter;
  });
}

bool is_perplexity(const Lineage& lineage, const Birth& birth) {
  return birth.op != nullptr && birth.flaw == Flaw::kPosInf && lineage.rules(*birth.op).name.starts_with("exp") &&
         lineage.trace().layout(*birth.value).shape.empty();
}

// A program that checks its loss stops, or skips the batch, before backward ever sees it.
void find_dropped_losses(const Lineage& lineage, const Mark* last_loss, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  bool is_after_training = last_loss == nullptr;
  std::optional<Damage> final_loss;
  for_each_output(trace, [&](const Op& op, const Value& value) {
    if (op.phase != Phase::kForward || !value.requires_grad) return;
    if (!is_after_training && op.id > last_loss->after_op) is_after_training = reads_parameter(lineage, op);
    if (!trace.layout(value).shape.empty()) return;
    const auto damage = as_damage(lineage, DamageKind::kLoss, op.step, &value);
    if (damage && is_perplexity(lineage, damage->culprit)) return;
    // A later finite scalar means that the program has dealt with it.
    if (is_after_training && (damage || (final_loss && final_loss->step == op.step))) final_loss = damage;
    if (damage && damage->culprit.deliberate_inf == nullptr) {
      report.excused.push_back({Harmlessness::kLossDropped, damage->culprit});
    }
  });
  if (final_loss && progress == Progress::kOver) report.damage.push_back(*final_loss);
}

bool speaks_of_nonfinite(std::string_view message) {
  std::string word;
  for (const char character : std::string(message) + ' ') {
    const auto byte = static_cast<unsigned char>(character);
    if (std::isalpha(byte) != 0) {
      word += static_cast<char>(std::tolower(byte));
      continue;
    }
    if (word == "nan" || word == "nans" || word == "inf" || word == "infs" || word.ends_with("finite")) return true;
    word.clear();
  }
  return false;
}

// Looks at the ops of the last few source lines before an uncaught exception.
void find_exception_damage(const Lineage& lineage, DamageReport& report) {
  const Trace& trace = lineage.trace();
  if (!trace.ending || trace.ending->outcome != Outcome::kException) return;
  constexpr std::size_t kLines = 3;
  const bool is_about_it = speaks_of_nonfinite(trace.ending->message);
  const bool is_assertion = trace.ending->message.starts_with("AssertionError");
  std::unordered_set<FrameId> lines;
  for (auto op = trace.ops.rbegin(); op != trace.ops.rend(); ++op) {
    lines.insert(line_of(trace, *op));
    if (lines.size() > kLines) return;
    // Torch's own checks name the rule that was broken rather than the NaN.
    const bool has_refused = op->threw && op == trace.ops.rbegin() &&
                             trace.ending->message.find("should be between") != std::string_view::npos;
    if (!is_about_it && !has_refused && !(is_assertion && lines.size() == 1)) continue;
    for (const Value* input : lineage.inputs_of(*op, 0)) {
      if (const auto damage = as_damage(lineage, DamageKind::kException, op->step, input)) {
        report.damage.push_back(*damage);
        return;
      }
    }
  }
}

}  // namespace

void find_result_damage(const Lineage& lineage, Progress progress, DamageReport& report) {
  const auto& marks = lineage.trace().marks;
  const auto last_loss =
      std::find_if(marks.rbegin(), marks.rend(), [](const Mark& mark) { return mark.kind == MarkKind::kLoss; });
  const bool trains = last_loss != marks.rend();
  find_output_damage(lineage, trains, progress, report);
  find_dropped_losses(lineage, trains ? &*last_loss : nullptr, progress, report);
  find_exception_damage(lineage, report);
}

}  // namespace opscope
