// A program that computes gradients updates its parameters, and one that updates them computes gradients.
#include <algorithm>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

constexpr std::size_t kFewestPassesWithoutUpdate = 4;

// Compiled code and CUDA graphs may hold the update, or the backward pass.
bool may_train_unseen(const Training& training) {
  const Trace& trace = training.trace;
  return std::ranges::any_of(trace.ops, [&](const Op& op) {
    const OpMeaning& meaning = trace.meaning(op);
    return meaning.role == OpRole::kGraphReplay || (meaning.is_compiled() && op.phase == Phase::kOptimizer);
  });
}

// As in `p = p - rate * p.grad`, which makes a new tensor.
const Op* update_into_new_tensor(const Training& training) {
  const Trace& trace = training.trace;
  std::set<StorageId> from_gradients;
  for (const Parameter& parameter : training.parameters) {
    for (const Gradient& gradient : parameter.gradients) {
      if (gradient.pass == training.passes.data()) from_gradients.insert(gradient.value->storage);
    }
  }
  for (const Op& op : training.ops_before(training.passes[1])) {
    const Value* const input = first_input(trace, op);
    const Value* const output = first_output(trace, op);
    const bool uses_gradient = std::ranges::any_of(op.inputs, [&](const Port& port) {
      const Value* const value = trace.find_value(port.value);
      return value != nullptr && from_gradients.contains(value->storage);
    });
    if (!uses_gradient || output == nullptr || input == nullptr) continue;
    if (trace.meaning(op).is_sum() && has_role(trace, *input, Role::kParameter)) return &op;
    from_gradients.insert(output->storage);
  }
  return nullptr;
}

void check_for_step(const Training& training, Verdicts& verdicts) {
  const Trace& trace = training.trace;
  BrokenLaw evidence{Breach::kNoStep, training.passes.size(), training.passes.size()};
  for (const Parameter& parameter : training.parameters) {
    if (parameter.gradients.size() < kFewestPassesWithoutUpdate) continue;
    if (!never_changes(trace, parameter)) return;
    if (parameter.label != nullptr) evidence.parameters.push_back(training.name_of(parameter));
  }
  if (evidence.parameters.empty() || !trace.scaler_decisions.empty() || may_train_unseen(training)) return;
  const bool is_long = training.passes.size() >= kFewestUnchanged;
  const auto optimizers = training.events(LoopEventKind::kNewOptimizer);
  if (optimizers.empty()) {
    evidence.breach = Breach::kUpdateNotStored;
    if (const Op* op = is_long ? update_into_new_tensor(training) : nullptr)
      verdicts.add(Level::kSuspicion, locate(trace, *op), std::move(evidence));
    return;
  }
  // A run that was cut short may have been accumulating for its first update.
  const bool has_finished = trace.ending && trace.ending->outcome == Outcome::kFinished;
  const auto clears = training.events(LoopEventKind::kClear);
  const bool has_cleared = std::ranges::count_if(clears, [&](const LoopEvent* clear) {
                             return clear > training.passes.front().event && clear < training.passes.back().event;
                           }) >= std::ssize(training.passes) / 2;
  if (!has_finished && !has_cleared) return;
  evidence.related = training.locate(*optimizers.back());
  verdicts.add(finding_if(is_long), training.locate(*training.passes.front().event), std::move(evidence));
}

void check_for_backward(const Training& training, Verdicts& verdicts) {
  BrokenLaw evidence{Breach::kNoBackward, training.updates.size(), training.updates.size()};
  for (const Parameter& parameter : training.parameters) {
    for (const Use& use : parameter.uses) {
      if (use.gradient != nullptr || !is_unchanged(training.trace, use.before, use.after)) return;
    }
    evidence.parameters.push_back(training.name_of(parameter));
  }
  if (evidence.parameters.empty() || may_train_unseen(training)) return;
  verdicts.add(finding_if(training.updates.size() >= kFewestUnchanged),
               training.locate(*training.updates.front().event), std::move(evidence));
}

}  // namespace

void check_missing_update(const Training& training, Verdicts& verdicts) {
  if (training.updates.empty() && training.passes.size() >= kFewestPassesWithoutUpdate)
    check_for_step(training, verdicts);
  if (training.passes.empty() && training.updates.size() >= kFewestPassesWithoutUpdate)
    check_for_backward(training, verdicts);
}

}  // namespace opscope::laws
