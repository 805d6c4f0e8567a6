#include "analysis/laws/loss_graph.h"

#include <algorithm>

namespace opscope::laws {

LossGraph::LossGraph(const Training& training, const Pass& pass) : training_(&training), pass_(&pass) {
  // A generator's output serves two passes, and a step may have thousands.
  constexpr std::ptrdiff_t kMostPassesBack = 4;
  const auto step_ops = ops_of_step(trace(), pass.event->step);
  floor_ = step_ops.empty() ? 0 : step_ops.front().id - 1;
  if (&pass - training.passes.data() >= kMostPassesBack) floor_ = std::max(floor_, (&pass - kMostPassesBack)->last_op);
  // One optimizer's step may have ended the step in which the forward pass ran.
  if (&pass != training.passes.data() && (&pass - 1)->event->stack != pass.event->stack) {
    const auto before = training.ops_before(*(&pass - 1));
    if (!before.empty()) floor_ = std::min(floor_, before.front().id - 1);
  }

  std::unordered_set<OpId> seen;
  for (std::vector pending{pass.loss}; !pending.empty();) {
    const Op* const op = maker_of(*pending.back());
    pending.pop_back();
    if (op == nullptr || !seen.insert(op->id).second) continue;
    ops_.push_back(op);
    for (const Value* input : inputs_of(*op)) {
      readers_[input->id].push_back(op);
      pending.push_back(input);
    }
  }
  std::ranges::sort(ops_);
  for (const Op* op : ops_) {
    if (std::ranges::none_of(inputs_of(*op), [&](const Value* input) { return is_learned(*input); })) continue;
    for (const Port& port : op->outputs) learned_.insert(port.value);
  }
}

const Op* LossGraph::maker_of(const Value& value) const {
  const Op* const op = value.op > floor_ ? trace().find_op(value.op) : nullptr;
  const bool is_weight = op != nullptr && trace().kind(*op) != OpKind::kView && trace().label(value) != nullptr;
  if (op == nullptr || is_weight || op->phase == Phase::kBackward) return nullptr;
  // A damaged recording must not send a walk in circles.
  const bool is_in_order =
      std::ranges::all_of(op->inputs.first(std::min<std::size_t>(op->inputs.size(), 2)), [&](const Port& port) {
        const Value* const input = trace().find_value(port.value);
        return input == nullptr || input->op < op->id;
      });
  return is_in_order ? op : nullptr;
}

std::span<const Op* const> LossGraph::readers_of(const Value& value) const {
  const auto found = readers_.find(value.id);
  return found == readers_.end() ? std::span<const Op* const>() : found->second;
}

std::vector<const Value*> LossGraph::inputs_of(const Op& op) const {
  std::vector<const Value*> inputs;
  for (const Port& port : op.inputs) {
    const bool is_read = is_used(trace(), op, port) && port.access != Access::kOverwrite;
    const Value* const input = is_read ? trace().find_value(port.value) : nullptr;
    if (input == nullptr) continue;
    if (input->op != 0 || input->sources.empty() || trace().label(*input) != nullptr) {
      inputs.push_back(input);
    } else {
      std::ranges::copy(written_values(trace(), *input), std::back_inserter(inputs));
    }
  }
  return inputs;
}

bool LossGraph::is_learned(const Value& value) const {
  return learned_.contains(value.id) || has_role(trace(), value, Role::kParameter) ||
         (value.requires_grad && maker_of(value) == nullptr);
}

const Value* LossGraph::through_copies(const Value* value) const {
  while (value != nullptr) {
    const Op* const op = maker_of(*value);
    if (op == nullptr || (trace().kind(*op) != OpKind::kView && !trace().meaning(*op).keeps_values())) break;
    const Value* const input = first_input(trace(), *op);
    if (input == nullptr || input->id >= value->id) break;
    value = input;
  }
  return value;
}

bool LossGraph::hides_ops() const {
  return std::ranges::any_of(ops_, [&](const Op* op) { return trace().meaning(*op).is_compiled(); });
}

}  // namespace opscope::laws
