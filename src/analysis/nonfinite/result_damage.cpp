#include <algorithm>
#include <map>
#include <unordered_set>

#include "analysis/nonfinite/damage.h"
#include "analysis/summary.h"

namespace opscope {
namespace {

bool reads_parameter(const Lineage& lineage, const Op& op) {
  return std::ranges::any_of(lineage.inputs_of(op, 0), [&](const Value* input) {
    const Label* const label = lineage.trace().label(*input);
    return label != nullptr && label->role == Role::kParameter;
  });
}

bool is_perplexity(const Lineage& lineage, const Birth& birth) {
  return birth.op != nullptr && birth.nonfinite_kind == NonFiniteKind::kPosInf &&
         lineage.trace().meaning(*birth.op).is_exponential() && lineage.trace().layout(*birth.value).shape.empty();
}

// The lines that have computed a loss or one of its terms.
std::unordered_set<FrameId> loss_lines(const Lineage& lineage) {
  const Trace& trace = lineage.trace();
  std::vector<const Value*> pending;
  for (const Mark& mark : trace.marks) {
    if (mark.kind == MarkKind::kLoss) pending.push_back(trace.find_value(mark.value));
  }
  std::unordered_set<FrameId> lines;
  std::unordered_set<OpId> seen;
  while (!pending.empty()) {
    const Value* const value = pending.back();
    pending.pop_back();
    const Op* const op = value != nullptr && trace.element_count(*value) == 1 ? trace.find_op(value->op) : nullptr;
    if (op == nullptr || !seen.insert(op->id).second) continue;
    lines.insert(line_of(trace, *op));
    std::ranges::copy(lineage.inputs_of(*op, 0), std::back_inserter(pending));
  }
  return lines;
}

// A program that checks its loss stops, or skips the batch, before backward ever sees it.
void find_dropped_losses(const Lineage& lineage, const Mark* last_loss, Progress progress, DamageReport& report) {
  const Trace& trace = lineage.trace();
  const auto known_lines = loss_lines(lineage);
  std::unordered_set<std::uint64_t> survived;  // the places whose losses were dropped before training went on
  std::unordered_set<ValueId> losses;          // and what is made of them, as by adding a term that starts only later
  bool is_after_training = last_loss == nullptr;
  std::optional<Damage> final_loss;
  std::map<std::uint64_t, Damage> first_by_place;  // an optimizer with a closure ends steps that it has skipped too
  for_each_output(trace, [&](const Op& op, const Value& value) {
    if (op.phase != Phase::kForward || !value.requires_grad) return;
    if (!is_after_training && op.id > last_loss->after_op) is_after_training = reads_parameter(lineage, op);
    if (!trace.layout(value).shape.empty()) return;
    const auto is_loss = [&](const Port& port) { return losses.contains(port.value); };
    if (last_loss != nullptr && !known_lines.contains(line_of(trace, op)) && std::ranges::none_of(op.inputs, is_loss))
      return;
    losses.insert(value.id);
    const auto damage = as_damage(lineage, DamageKind::kLoss, op.step, &value);
    if (damage && is_perplexity(lineage, damage->culprit)) return;
    if (damage && !is_after_training) survived.insert(damage->culprit.place());
    if (damage && is_after_training) first_by_place.try_emplace(damage->culprit.place(), *damage);
    // A later finite scalar means that the program has dealt with it.
    if (is_after_training && (damage || (final_loss && final_loss->step == op.step))) final_loss = damage;
    if (damage && damage->culprit.deliberate_inf == nullptr) {
      report.excused.push_back({Harmlessness::kLossDropped, damage->culprit});
    }
  });
  if (final_loss && progress == Progress::kOver && !survived.contains(final_loss->culprit.place())) {
    report.damage.push_back(first_by_place.at(final_loss->culprit.place()));
  }
}

// Whether the exception comes from the op's own line, or from one just below it, as after `if isnan(x):`.
bool leads_to_exception(const Trace& trace, const Op& op, StackId exception, std::uint32_t most_lines_below) {
  const Frame& line = trace.frames[line_of(trace, op)];
  for (StackId id = exception; id != 0; id = trace.stacks[id].caller) {
    const Frame& frame = trace.frames[trace.stacks[id].frame];
    if (frame.file == line.file && frame.function == line.function && frame.line >= line.line &&
        frame.line <= line.line + most_lines_below)
      return true;
  }
  return false;
}

// As isfinite and comparisons do.
bool tests_values(const Trace& trace, const Op& op) {
  const Value* const result = op.outputs.empty() ? nullptr : trace.find_value(op.outputs.front().value);
  return result != nullptr && trace.layout(*result).dtype == DType::kBool;
}

bool reads_truth(const Lineage& lineage, const Op& op) {
  const auto is_truth = [&](const Value* input) { return !is_floating(lineage.trace().layout(*input).dtype); };
  return lineage.trace().meaning(op).reads_number() && std::ranges::all_of(lineage.inputs_of(op, 0), is_truth);
}

// Looks at the ops of the last few source lines before an uncaught exception.
void find_exception_damage(const Lineage& lineage, DamageReport& report) {
  const Trace& trace = lineage.trace();
  if (!trace.ending || trace.ending->outcome != Outcome::kException) return;
  constexpr std::size_t kLines = 3;
  constexpr std::uint32_t kLinesOfHandling = 6;
  const StackId exception = trace.ending->stack;
  std::unordered_set<FrameId> lines;
  bool has_branched = false;
  for (auto op = trace.ops.rbegin(); op != trace.ops.rend(); ++op) {
    lines.insert(line_of(trace, *op));
    if (lines.size() > kLines) return;
    // A test that the program never reads, as that inside nanmean, has decided nothing.
    has_branched |= op->threw || reads_truth(lineage, *op);
    const bool has_refused = op->threw && op == trace.ops.rbegin();
    // An older recording does not say where the exception was raised.
    const bool is_test = has_branched && tests_values(trace, *op) &&
                         (exception == 0 || leads_to_exception(trace, *op, exception, kLinesOfHandling));
    const bool is_read = lineage.trace().meaning(*op).reads_number() && leads_to_exception(trace, *op, exception, 1);
    if (!has_refused && !is_test && !is_read) continue;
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
  const bool may_train = progress == Progress::kRunning &&
                         std::ranges::any_of(lineage.trace().ops, [](const Op& op) { return op.created_node != 0; });
  find_output_damage(lineage, trains || may_train, progress, report);
  find_dropped_losses(lineage, trains ? &*last_loss : nullptr, progress, report);
  find_exception_damage(lineage, report);
}

}  // namespace opscope
