#include "analysis/compare/classify/gradient_cause.h"

#include <algorithm>
#include <ranges>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/arguments.h"
#include "analysis/compare/measure/loss_scale.h"
#include "analysis/links.h"

namespace opscope {
namespace {

// Whether most of the gradients that the last backward pass leaves do not build on those of the one before.
bool clears_between_batches(const RunIndex& run, const StepIndex& step) {
  const Trace& trace = run.trace();
  std::vector<const Value*> inputs;
  const auto is_cleared = [&](const auto& entry) {
    const Value* const earlier = trace.find_value(entry.second->value);
    const Value* const last = trace.find_value(step.gradients.at(entry.first)->value);
    const auto is_from_earlier = [&](const Value* value) {
      return value == earlier || std::ranges::count(value->sources, earlier->id) != 0 ||
             std::ranges::any_of(earlier->sources, [&](ValueId id) {
               return id == value->id || std::ranges::count(value->sources, id) != 0;
             });
    };
    const Value* const written = last->sources.empty() ? last : trace.find_value(last->sources.front());
    const OpInstance* const writer = written != nullptr ? run.producer(*written) : nullptr;
    if (writer == nullptr) return false;
    run.inputs(*writer, inputs);
    return std::ranges::none_of(inputs, is_from_earlier);
  };
  return 2 * std::ranges::count_if(step.earlier_gradients, is_cleared) > std::ssize(step.gradients);
}

// The op that changes a gradient between two backward passes.
const Op* writer_between_batches(const RunIndex& run, const StepIndex& step) {
  const Trace& trace = run.trace();
  for (const auto& [named, earlier] : step.earlier_gradients | std::views::take(1)) {
    const StorageId storage = trace.find_value(earlier->value)->storage;
    for (const OpInstance& instance : run.instances_of(step)) {
      const Op& op = *instance.op;
      const auto is_gradient = [&](const Port& port) {
        const Value* const value = trace.find_value(port.value);
        return value != nullptr && value->storage == storage && trace.digest(*value).value_or(Digest{}).rms != 0;
      };
      if (op.id > earlier->after_op && op.id < step.gradients.at(named)->after_op && op.node == 0 &&
          std::ranges::any_of(op.outputs, is_gradient))
        return &op;
    }
  }
  return nullptr;
}

// A backward that the program has written itself, and that runs just before the first wrong gradient is made.
const Op* custom_backward_before(const RunIndex& run, const StepIndex& step, OpId first_wrong_use,
                                 std::span<const ParameterPair> pairs) {
  OpId next_use = std::numeric_limits<OpId>::max();
  const Trace& trace = run.trace();
  const ModuleId module = trace.find_op(first_wrong_use)->module;
  for (const ParameterPair& pair : pairs) {
    if (pair.first_use > first_wrong_use && trace.find_op(pair.first_use)->module != module)
      next_use = std::min(next_use, pair.first_use);
  }
  const Op* found = nullptr;
  for (const OpInstance& instance : run.instances_of(step)) {
    const Node* const node = trace.find_node(instance.op->node);
    if (node != nullptr && node->function_op > first_wrong_use && node->function_op <= next_use) found = instance.op;
  }
  return found;
}

// The last op on the way to the loss that does more than scale it, or with `prefers_scaling` a number's factor after
// it.
const Op* loss_op(const RunIndex& run, const StepIndex& step, bool prefers_scaling = false) {
  const Op* scaling = nullptr;
  std::vector<const Value*> inputs;
  const OpInstance* instance =
      step.losses.empty() ? nullptr : run.producer(*run.trace().find_value(step.losses.front()->value));
  while (instance != nullptr && factor_of(run, *instance, inputs) != 0 && !inputs.empty()) {
    const OpInstance* const earlier = run.producer(*inputs.front());
    if (earlier == nullptr || earlier >= instance) break;
    if (prefers_scaling && !instance->op->scalars.empty()) scaling = instance->op;
    instance = earlier;
  }
  if (scaling != nullptr) return scaling;
  return instance != nullptr ? instance->op : nullptr;
}

// The one that makes the seed, which has the line of the call.
const Op* start_of_last_backward(const RunIndex& run, const StepIndex& step) {
  const Value* const seed = step.seeds.empty() ? nullptr : step.seeds.back();
  const Op* const op = seed != nullptr ? run.trace().find_op(seed->op) : nullptr;
  return op != nullptr || step.losses.empty()
             ? op
             : run.trace().find_op(run.trace().op_from(step.losses.back()->after_op + 1));
}

}  // namespace

Divergence explain_gradients(const WrongGradients& wrong, std::uint64_t step, std::size_t pairs, bool has_ranks) {
  using enum DivergenceCause;
  using Culprit = WrongGradients::Culprit;
  Divergence divergence{.cause = has_ranks ? kGradientsOfRanks : kGradients,
                        .error = wrong.culprits.front().error,
                        .expected = wrong.expected,
                        .consequence_count = wrong.culprits.size()};
  for (const auto& [pair, error] : wrong.culprits | std::views::take(kMostConsequences))
    divergence.consequences.push_back({{Subject::kGradient, std::string(pair->name)}, step, error});
  const ParameterPair& largest =
      *std::ranges::max(wrong.culprits, {}, [](const Culprit& one) { return one.pair->reference.rms; }).pair;
  if (std::ranges::any_of(wrong.culprits,
                          [](const Culprit& one) { return one.pair->candidates.front().nonfinite() != 0; })) {
    divergence.cause = kNonFiniteGradients;
  } else if (largest.has_order && largest.candidates.size() > 1) {
    divergence.cause = kUnreduced;
  } else if (wrong.factor) {
    divergence.cause = 2 * wrong.culprits.size() > pairs ? kAllGradientsScaled : kSomeGradientsScaled;
    divergence.number = *wrong.factor;
  }
  return divergence;
}

std::optional<Finding> explain_gradients(const WrongGradients& wrong, const StepPair& step,
                                         std::span<const ParameterPair> all, bool outputs_agree) {
  const std::size_t pairs = all.size();
  using enum DivergenceCause;
  const Trace& trace = step.candidate.trace();
  Divergence divergence = explain_gradients(wrong, step.ours.number, pairs, false);
  const double factor = wrong.factor.value_or(1);
  if (divergence.cause == kAllGradientsScaled &&
      (is_taken_out(step.candidate, step.ours, factor, wrong.expected) ||
       is_taken_out(step.reference, step.theirs, 1 / factor, wrong.expected)))
    return std::nullopt;
  // A fault in forward also moves the gradients of the modules after it, but by less.
  const double worst = std::ranges::max(wrong.culprits, {}, &WrongGradients::Culprit::error).error;
  const auto first =
      std::ranges::find_if(wrong.culprits, [&](const auto& one) { return one.error * kSurvivalMargin >= worst; });
  const Op* op = trace.find_op(first->pair->first_use);
  const bool is_from_the_start =
      first == wrong.culprits.begin() && 2 * wrong.culprits.size() > pairs &&
      first->pair->first_use == std::ranges::max(all, {}, &ParameterPair::first_use).first_use;
  const Op* const custom = op != nullptr ? custom_backward_before(step.candidate, step.ours, op->id, all) : nullptr;
  const Op* const writer = writer_between_batches(step.candidate, step.ours);
  if (writer != nullptr && writer_between_batches(step.reference, step.theirs) == nullptr) {
    divergence.cause = kGradientsChanged;
    op = writer;
  } else if (clears_between_batches(step.candidate, step.ours) &&
             !clears_between_batches(step.reference, step.theirs)) {
    divergence.cause = kGradientsCleared;
    op = start_of_last_backward(step.candidate, step.ours);
  } else if (divergence.cause == kAllGradientsScaled || (divergence.cause == kGradients && is_from_the_start)) {
    if (divergence.cause == kGradients) divergence.cause = outputs_agree ? kLossWeights : kModelOrLoss;
    op = loss_op(step.candidate, step.ours, divergence.cause == kAllGradientsScaled);
    if (const Op* theirs = loss_op(step.reference, step.theirs))
      divergence.reference_op = summarize(step.reference.trace(), *theirs);
  } else if (custom != nullptr) {
    divergence.cause = kCustomBackward;
    op = custom;
  }
  if (step.theirs.losses.size() != step.ours.losses.size())
    divergence.contrasts.push_back(
        {"micro-batches", std::to_string(step.theirs.losses.size()), std::to_string(step.ours.losses.size())});
  Finding finding{op != nullptr ? summarize(trace, *op) : OpSummary{{.rank = trace.rank}}, std::move(divergence)};
  // The seed of backward only lends its line.
  if (finding.as<Divergence>().cause == kGradientsCleared)
    finding.op = {{.rank = trace.rank, .stack = finding.op.stack}};
  finding.op.step = step.ours.number;
  finding.op.phase = Phase::kBackward;
  return finding;
}

}  // namespace opscope
