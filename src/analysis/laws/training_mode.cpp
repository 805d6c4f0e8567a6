// A model that trains is in training mode.
#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// The calls of one model that a backward pass follows.
struct ModelCalls {
  const ModuleCall* training = nullptr;  // the last before the first in eval mode
  std::vector<const ModuleCall*> evaluating;
  std::uint64_t count = 0;
  bool has_validated = false;  // between those two, without gradients
};

bool builds_graph(const Training& training, const ModuleCall& call) {
  const Trace& trace = training.trace;
  const auto ops = training.ops_between(call.first_op - 1, call.last_op);
  if (std::ranges::any_of(ops | std::views::reverse, [](const Op& op) { return op.created_node != 0; })) return true;
  // Compiled code is a custom function, whose node no op makes.
  return std::ranges::any_of(std::ranges::equal_range(trace.nodes, call.step, {}, &Node::step), [&](const Node& node) {
    return node.function_op >= call.first_op && node.function_op <= call.last_op;
  });
}

std::map<ModuleId, ModelCalls> calls_of_models(const Training& training) {
  std::map<ModuleId, ModelCalls> models;
  for (const ModuleCall& call : training.trace.module_calls) {
    if (!call.is_outermost || call.mode == ModuleMode::kUnknown || !training.steps.contains(call.step)) continue;
    ModelCalls& model = models[call.module];
    const bool is_evaluating = call.mode == ModuleMode::kEvaluation;
    if (!builds_graph(training, call)) {
      model.has_validated |= is_evaluating && model.evaluating.empty();
      continue;
    }
    // A validation that forgot no_grad is followed by no pass, or by another call that is.
    const Pass* const before = training.pass_at(call.last_op);
    if (before == &training.passes.back()) continue;
    ++model.count;
    if (is_evaluating) model.evaluating.push_back(&call);
    if (!is_evaluating && model.evaluating.empty()) model.training = &call;
  }
  return models;
}

class ModeJudge {
 public:
  explicit ModeJudge(const Training& training) : training_(training), trace_(training.trace) {
    for (const Parameter& parameter : training.parameters) {
      if (parameter.label != nullptr && parameter.holder != nullptr) held_[parameter.label] = &parameter;
    }
  }

  void judge(const ModelCalls& model, Verdicts& verdicts) const {
    constexpr std::size_t kMostCallsTried = 64;
    std::vector<const ModuleCall*> trained;
    double share = 0;
    const std::size_t stride = model.evaluating.size() / kMostCallsTried + 1;
    std::set<std::uint64_t> steps;
    for (std::size_t i = 0; i < model.evaluating.size(); i += stride) {
      const double own = trained_share(*model.evaluating[i]);
      if (own == 0 || !steps.insert(model.evaluating[i]->step).second) continue;
      trained.push_back(model.evaluating[i]);
      share = own;
    }
    if (trained.size() <= kFewestRepeats) return;
    const ModuleCall& first = *trained.front();
    const auto switches = switches_of(first);
    const auto next = std::ranges::lower_bound(switches, first.first_op, {}, &LoopEvent::after_op);
    const LoopEvent* const last = next == switches.begin() ? nullptr : *std::prev(next);
    const bool has_trained = model.training != nullptr;
    if ((last == nullptr || last->count == 0) && !(has_trained && draws(*model.training))) return;
    // A small head on a frozen body is trained in eval mode on purpose.
    if (!has_trained && share < 0.5) return;

    BrokenLaw evidence{has_trained ? Breach::kLeftInEvaluation : Breach::kNeverInTraining, model.evaluating.size(),
                       model.count};
    OpPlace call = place_of(first);
    if (last != nullptr) evidence.related = call;
    OpPlace place = last != nullptr ? training_.locate(*last) : call;
    place.step = first.step;
    place.module = call.module;
    // To validate again, it switches a model that it takes to be training.
    const bool switches_again = next != switches.end() && (*next)->stack == last_stack(last);
    verdicts.add(finding_if(has_trained && model.has_validated && switches_again), std::move(place),
                 std::move(evidence));
  }

 private:
  static StackId last_stack(const LoopEvent* event) { return event == nullptr ? 0 : event->stack; }

  std::span<const Op> ops_of(const ModuleCall& call) const {
    return training_.ops_between(call.first_op - 1, call.last_op);
  }

  bool draws(const ModuleCall& call) const {
    return std::ranges::any_of(ops_of(call), [&](const Op& op) { return trace_.kind(op) == OpKind::kRandom; });
  }

  // At the line that called the model.
  OpPlace place_of(const ModuleCall& call) const {
    const auto ops = ops_of(call);
    StackId stack = ops.front().stack;
    for (const Op& op : ops) {
      while (op.thread == call.thread && !stands_on(trace_, op.stack, stack)) stack = trace_.stacks[stack].caller;
    }
    return locate(trace_, Op{.step = call.step, .stack = stack, .module = call.module});
  }

  std::vector<const LoopEvent*> switches_of(const ModuleCall& call) const {
    auto switches = training_.events(LoopEventKind::kEvaluation);
    const Module& module = trace_.modules[call.module];
    const auto is_of_other = [&](const LoopEvent* event) {
      return event->type != module.type && event->type != module.root_type;
    };
    // The program may switch a model and call its wrapper.
    if (!std::ranges::all_of(switches, is_of_other)) std::erase_if(switches, is_of_other);
    return switches;
  }

  static bool is_updated_from(const Training& training, const Parameter& parameter, const Pass& pass) {
    const std::vector<Use>& uses = parameter.holder->uses;
    const auto use = std::ranges::upper_bound(uses, pass.event, {}, [](const Use& one) { return one.update->event; });
    return use != uses.end() && use->chain.oldest != 0 && training.pass_at(use->chain.oldest) <= &pass;
  }

  // Of the parameters that the call reads, those that an update then moves by this call's gradients.
  double trained_share(const ModuleCall& call) const {
    const Pass* const before = training_.pass_at(call.last_op);
    const Pass& pass = before == nullptr ? training_.passes.front() : *(before + 1);
    const auto nodes = std::ranges::equal_range(trace_.nodes, pass.event->step, {}, &Node::step);
    const bool is_differentiated = std::ranges::any_of(nodes, [&](const Node& node) {
      const OpId op = node.forward_op != 0 ? node.forward_op : node.function_op;
      return op >= call.first_op && op <= call.last_op;
    });
    if (!is_differentiated) return 0;
    std::set<const Label*> read;
    for (const Op& op : ops_of(call)) {
      for (const Port& port : op.inputs) {
        const Value* const value = trace_.find_value(port.value);
        if (value != nullptr && has_role(trace_, *value, Role::kParameter)) read.insert(trace_.label(*value));
      }
    }
    const auto trained = std::ranges::count_if(read, [&](const Label* label) {
      const auto found = held_.find(label);
      if (found == held_.end()) return false;
      return std::ranges::binary_search(found->second->gradients, &pass, {}, &Gradient::pass) &&
             is_updated_from(training_, *found->second, pass);
    });
    return trained == 0 ? 0 : static_cast<double>(trained) / static_cast<double>(read.size());
  }

  const Training& training_;
  const Trace& trace_;
  std::unordered_map<const Label*, const Parameter*> held_;
};

}  // namespace

void check_training_mode(const Training& training, Verdicts& verdicts) {
  if (training.passes.empty()) return;
  const ModeJudge judge(training);
  for (const auto& [module, model] : calls_of_models(training)) {
    if (!model.evaluating.empty()) judge.judge(model, verdicts);
  }
}

}  // namespace opscope::laws
