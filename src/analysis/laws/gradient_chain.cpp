#include "analysis/laws/gradient_chain.h"

#include <algorithm>

#include "analysis/laws/training.h"

namespace opscope::laws {
namespace {

// The write that a view shows, or the latest if it shows several or a part.
const Value* write_behind(const Trace& trace, const Value* value, bool& is_part) {
  while (value != nullptr && value->origin == Origin::kView && !value->sources.empty()) {
    const Value* const source = trace.find_value(std::ranges::max(value->sources));
    is_part |=
        value->sources.size() > 1 || (source != nullptr && trace.element_count(*source) != trace.element_count(*value));
    value = source;
  }
  return value;
}

// Lists may have thousands of items, which are in order.
const Port* port_of_item(std::span<const Port> ports, std::uint32_t item) {
  const std::size_t guess = item == 0 ? 0 : item - 1;
  if (guess < ports.size() && ports[guess].item == item) return &ports[guess];
  const auto found = std::ranges::find(ports, item, &Port::item);
  return found == ports.end() ? nullptr : &*found;
}

const Port* output_port(const Op& op, const Value& value) {
  const auto found = std::ranges::lower_bound(op.outputs, value.id, {}, &Port::value);
  return found != op.outputs.end() && found->value == value.id ? &*found : nullptr;
}

const Value* second_input(const Trace& trace, const Op& op, std::uint32_t item) {
  const std::size_t at = item == 0 ? 1 : op.outputs.size() + item - 1;
  return at < op.inputs.size() ? trace.find_value(op.inputs[at].value) : nullptr;
}

// The input that the op has carried over into this output.
const Value* carried_input(const Trace& trace, const Op& op, const Value& output) {
  const Port* const own = output_port(op, output);
  if (own == nullptr) return nullptr;
  const OpMeaning& meaning = trace.meaning(op);
  if (meaning.role == OpRole::kCopy) return second_input(trace, op, own->item);
  const Port* port = port_of_item(op.inputs, own->item);
  const Value* input = port == nullptr ? nullptr : trace.find_value(port->value);
  // A fused optimizer writes several lists, of which the gradients are the second.
  if (input != nullptr && input->storage != output.storage && meaning.role == OpRole::kOptimizerUpdate) {
    const auto second = std::ranges::upper_bound(op.inputs, port->slot, {}, &Port::slot);
    port = port_of_item({second, op.inputs.end()}, own->item);
    input = port == nullptr ? nullptr : trace.find_value(port->value);
  }
  if (input == nullptr || !reads(port->access) || trace.element_count(*input) != trace.element_count(output))
    return nullptr;
  if (input->storage == output.storage) return input;
  // What a derivative computes is a new gradient.
  const Node* const node = trace.find_node(op.node);
  if (node != nullptr && node->key.leaf == 0) return nullptr;
  const bool scales = meaning.role == OpRole::kMultiply || meaning.role == OpRole::kDivide;
  return meaning.keeps_values() || scales || (meaning.role == OpRole::kAdd && node != nullptr) ? input : nullptr;
}

double shrinking(const Trace& trace, const Value& before, const Value& after) {
  const auto from = trace.digest(before);
  const auto to = trace.digest(after);
  return from && to && from->rms > 0 && from->nonfinite() == 0 ? to->rms / from->rms : 1;
}

// One op that has carried the gradient on.
struct ChainLink {
  const Trace& trace;
  const TorchCode& code;
  const Op& op;
  const Value& input;
  const Value& output;
};

// Returns where the chain goes on, or null.
const Value* note_link(const ChainLink& link, bool& is_unscaled_later, GradientChain& chain) {
  const auto& [trace, code, op, input, output] = link;
  const OpRole role = trace.meaning(op).role;
  const bool is_backward = op.phase == Phase::kBackward;
  if (role == OpRole::kAdd && !op.in_optimizer) {
    // Master weights may add the model's gradient to a cleared one of their own.
    if (!is_finite_nonzero(trace, &input))
      return is_backward ? nullptr : second_input(trace, op, output_port(op, output)->item);
    if (is_backward) chain.sum = &op;
  } else if (code.clips(op)) {
    chain.clip = &op;
    chain.clip_factor = shrinking(trace, input, output);
    chain.is_unscaled_after_clip = is_unscaled_later;
    chain.is_added_to_after_clip = chain.sum != nullptr;
  } else if (role == OpRole::kLossScaling || role == OpRole::kOptimizerUpdate) {
    is_unscaled_later = true;
  } else if (role == OpRole::kMultiply && chain.sum != nullptr && !is_backward) {
    return nullptr;  // the program lets the old gradient decay, as a momentum
  }
  return &input;
}

}  // namespace

void follow_gradient(const Trace& trace, const TorchCode& code, const Value& gradient, OpId boundary,
                     GradientChain& chain) {
  bool is_unscaled_later = false;
  chain.ends_in_bucket = false;
  for (const Value* value = &gradient; value != nullptr;) {
    const Value* const shown = value;
    value = write_behind(trace, value, chain.ends_in_bucket);
    const Op* const op = value == nullptr || value->origin != Origin::kComputed ? nullptr : trace.find_op(value->op);
    if (op == nullptr) return;
    chain.ends_in_bucket |= trace.kind(*op) == OpKind::kCollective;
    if (op->id <= boundary) {
      chain.is_carried = chain.sum != nullptr;
      return;
    }
    chain.oldest = op->id;
    if (chain.from_pass == nullptr && (op->phase == Phase::kBackward || chain.ends_in_bucket)) chain.from_pass = shown;
    const Value* input = chain.ends_in_bucket ? nullptr : carried_input(trace, *op, *value);
    if (input == nullptr || input->id >= value->id) return;
    if (chain.from_pass == nullptr && chain.edit == nullptr && !op->in_optimizer) chain.edit = op;

    input = note_link({trace, code, *op, *input, *value}, is_unscaled_later, chain);
    value = input != nullptr && input->id < value->id ? input : nullptr;
  }
}

}  // namespace opscope::laws
