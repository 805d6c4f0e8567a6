#include "analysis/flow/gradient_flow.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/flow/cuts.h"

namespace opscope {
namespace {

struct Parameter {
  const Label* label = nullptr;
  bool got_gradient = false;
  bool is_updated = false;  // written to once training had begun
  std::optional<std::uint64_t> passed_over_in;
};

// Those that got no gradient, in the order in which they were first seen.
std::vector<Parameter> list_parameters(const Trace& trace, OpId first_backward) {
  std::vector<Parameter> parameters;
  std::unordered_map<const Label*, std::size_t> indices;
  const auto find = [&](const Value* value) -> Parameter* {
    const Label* const label = value == nullptr ? nullptr : trace.label(*value);
    if (label == nullptr || label->role != Role::kParameter) return nullptr;
    const auto [entry, is_new] = indices.try_emplace(label, parameters.size());
    return is_new ? &parameters.emplace_back(Parameter{label}) : &parameters[entry->second];
  };
  for (const Value& value : trace.values) {
    Parameter* const parameter = find(&value);
    if (parameter != nullptr && value.origin == Origin::kComputed && value.op > first_backward)
      parameter->is_updated = true;
  }
  for (const Node& node : trace.nodes) {
    if (Parameter* parameter = find(trace.find_value(node.key.leaf))) parameter->got_gradient = true;
  }
  for (const ParameterState& state : trace.parameter_states) {
    Parameter* const parameter = state.is_initial ? nullptr : find(trace.find_value(state.parameter));
    if (parameter == nullptr) continue;
    // Sharded training accumulates gradients into other tensors than those that it updates.
    parameter->got_gradient |= state.gradient != 0;
    if (!parameter->passed_over_in) parameter->passed_over_in = state.step;
  }
  std::erase_if(parameters, [](const Parameter& parameter) {
    return parameter.got_gradient ||
           (!parameter.passed_over_in && (parameter.is_updated || parameter.label->name == 0));
  });
  return parameters;
}

std::optional<FlowCause> flow_cause(const Finding& finding) {
  if (finding.kind() == FindingKind::kNoGradient) return finding.as<NoGradient>().cause;
  if (finding.kind() == FindingKind::kBackwardError) return finding.as<BackwardError>().cause;
  return std::nullopt;
}

void add_idle(GradientFlow& flow, IdleParameters one) {
  const auto alike = std::ranges::find_if(flow.idle, [&](const IdleParameters& other) {
    return other.reason == one.reason &&
           (one.cut && other.cut ? is_same_line(*one.cut, *other.cut) : !one.cut && !other.cut);
  });
  if (alike == flow.idle.end()) {
    flow.idle.push_back(std::move(one));
  } else {
    alike->names.push_back(one.names.front());
  }
}

void add_starved(std::vector<Finding>& all, Finding one) {
  const auto alike = std::ranges::find_if(all, [&](const Finding& other) { return repeats(other, one); });
  if (alike == all.end()) {
    all.push_back(std::move(one));
  } else {
    alike->as<NoGradient>().parameters.push_back(one.as<NoGradient>().parameters.front());
  }
}

// A finding needs all of these: an optimizer holds the parameter, it requires a gradient and never gets one, nothing
// else updates it, and the loss depends on it other than as a target.
void find_starved(const Trace& trace, StepRange steps, GradientFlow& flow) {
  const auto first_loss = std::ranges::find(trace.marks, MarkKind::kLoss, &Mark::kind);
  if (first_loss == trace.marks.end() || trace.nodes.empty()) return;
  std::map<std::uint64_t, Cuts> cuts_by_step;
  for (const Parameter& parameter : list_parameters(trace, first_loss->after_op)) {
    const std::string name(trace.text(parameter.label->name));
    if (!parameter.passed_over_in) {
      add_idle(flow, {Idleness::kNotTrained, trace.rank, {name}});
      continue;
    }
    const std::uint64_t step = *parameter.passed_over_in;
    const Cuts& cuts = cuts_by_step.try_emplace(step, trace, step).first->second;
    const Cut cut = cuts.of(*parameter.label);
    if (cut.op == nullptr) {
      add_idle(flow, {cut.kind == CutKind::kUnused ? Idleness::kUnused : Idleness::kNotReached, trace.rank, {name}});
    } else if (cut.is_target || parameter.is_updated) {
      add_idle(flow, {Idleness::kTarget, trace.rank, {name}, cuts.locate(cut)});
    } else if (step < steps.end) {
      // A backbone is often frozen by no_grad alone, and seldom left in training mode then.
      const FlowCause cause = cuts.explain(cut);
      const bool is_evaluated = cuts.mode_of(*parameter.label) == ModuleMode::kEvaluation;
      if (cause == FlowCause::kNoGrad && is_evaluated) {
        add_idle(flow, {Idleness::kFrozen, trace.rank, {name}, cuts.locate(cut)});
        continue;
      }
      const bool may_be_meant = cause == FlowCause::kNoGrad || (cause == FlowCause::kDetach && is_evaluated);
      add_starved(may_be_meant ? flow.suspicions : flow.findings, {{cuts.locate(cut)}, NoGradient{cause, {name}}});
    }
  }
}

// A program that goes on to another backward pass has dealt with the exception, as after running out of memory.
bool is_last_pass(const Trace& trace, const BackwardFailure& failure) {
  const auto last_loss = std::ranges::find(trace.marks | std::views::reverse, MarkKind::kLoss, &Mark::kind);
  return last_loss == trace.marks.rend() || last_loss->after_op <= failure.after_op;
}

}  // namespace

GradientFlow check_gradient_flow(const Trace& trace, StepRange steps) {
  GradientFlow flow;
  if (!trace.skips_ops()) find_starved(trace, steps, flow);
  if (!trace.backward_failures.empty()) {
    const BackwardFailure& failure = trace.backward_failures.back();
    if (steps.contains(failure.step) && is_last_pass(trace, failure)) {
      flow.findings.insert(flow.findings.begin(), explain_failure(trace, failure));
    }
  }
  return flow;
}

bool repeats(const Finding& a, const Finding& b) {
  return a.kind() == b.kind() && flow_cause(a) == flow_cause(b) && is_same_line(a.op, b.op);
}

}  // namespace opscope
