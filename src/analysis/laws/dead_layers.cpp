// A parameter that is trained gets a gradient other than zeros.
#include <algorithm>
#include <ranges>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// Where zeros came from. Neither is set if the program wrote them on purpose.
struct ZeroSource {
  const Op* op = nullptr;
  const Value* weights = nullptr;
};

// A term with the weight 0, a mask that hides all, an expert without tokens, or terms that cancel.
bool makes_zeros_on_purpose(const Trace& trace, const Op& op, const Value& output) {
  const OpMeaning& meaning = trace.meaning(op);
  if (!is_floating(trace.layout(output).dtype) || meaning.role == OpRole::kTotal || meaning.hides_ops()) return true;
  if (meaning.role == OpRole::kMultiply &&
      std::ranges::any_of(op.scalars, [](const Scalar& factor) { return factor.number() == 0; }))
    return true;
  bool reads_tensor = false;
  for (const Port& port : op.inputs) {
    const Value* const input = trace.find_value(port.value);
    if (input == nullptr || trace.element_count(*input) == 0) return true;
    reads_tensor |= reads(port.access);
  }
  // The derivative of a step function, such as round, is written as a constant.
  const Node* const node = trace.find_node(op.node);
  const Op* const forward = node == nullptr ? nullptr : trace.find_op(node->forward_op);
  if (!reads_tensor) return forward == nullptr || !trace.meaning(*forward).has(kDiscontinuous);
  return meaning.has(kMoves) || (forward != nullptr && trace.meaning(*forward).has(kMoves));
}

const Value* zero_input(const Trace& trace, const Op& op) {
  const Value* found = nullptr;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const Port& port = op.inputs[i];
    const Value* const input = is_used(trace, op, port) ? trace.find_value(port.value) : nullptr;
    // What is only added, such as a bias or the gradient so far, does not make a product 0.
    const bool is_bias = std::cmp_equal(i, trace.meaning(op).bias_input);
    if (!is_bias && (trace.kind(op) == OpKind::kView || is_all_zero(trace, input)) &&
        (found == nullptr || trace.meaning(op).is_sum()))
      found = input;
  }
  return found;
}

ZeroSource source_of_zeros(const Trace& trace, const Value& gradient) {
  for (const Value* value = &gradient;;) {
    value = written_values(trace, *value).front();
    if (has_role(trace, *value, Role::kParameter)) return {.weights = value};
    const Op* const op = trace.find_op(value->op);
    if (op == nullptr || value->origin == Origin::kOutside) return {};
    const Value* const input = zero_input(trace, *op);
    if (input == nullptr || input->id >= value->id)
      return {makes_zeros_on_purpose(trace, *op, *value) || !is_all_zero(trace, value) ? nullptr : op};
    value = input;
  }
}

const Op* initialiser_of(const Training& training, const Value& weights) {
  for (const Op& op : training.ops_before(training.passes.front()) | std::views::reverse) {
    const Value* const output = first_output(training.trace, op);
    if (output != nullptr && output->storage == weights.storage && output->origin == Origin::kComputed) return &op;
  }
  return nullptr;
}

}  // namespace

void check_dead_layers(const Training& training, Verdicts& verdicts) {
  const Trace& trace = training.trace;
  for (const Parameter& parameter : training.parameters) {
    const std::vector<Gradient>& all = parameter.gradients;
    if (parameter.holder == nullptr) continue;
    auto first = all.end();
    while (first != all.begin() && is_all_zero(trace, std::prev(first)->value)) --first;
    const auto count = static_cast<std::size_t>(all.end() - first);
    // A loss that has reached 0 has nothing left to teach.
    if (count < kFewestUnchanged || count * 3 < all.size() || is_all_zero(trace, all.back().pass->loss)) continue;
    const ZeroSource source = source_of_zeros(trace, *all.back().value);
    const Op* const op = source.weights != nullptr ? initialiser_of(training, *source.weights) : source.op;
    if (op == nullptr) continue;
    OpPlace place = locate(trace, *op);
    place.step = first->pass->event->step;
    BrokenLaw evidence{source.weights != nullptr ? Breach::kZeroWeights : Breach::kDeadLayer, count, all.size()};
    evidence.parameters = {training.name_of(parameter)};
    verdicts.add(Level::kSuspicion, std::move(place), std::move(evidence));
  }
}

}  // namespace opscope::laws
