#include "analysis/links.h"

#include <algorithm>

namespace opscope {

Identity identity_of(const Trace& trace, const Value& value) {
  return {value.storage, value.storage == 0 ? value.id : value.first_byte, 1 + trace.element_count(value)};
}

Identity identity_of(const Trace& trace, const NodeKey& key) {
  if (key.leaf == 0) return {key.thread, key.sequence, 0};
  const Value* const leaf = trace.find_value(key.leaf);
  return leaf != nullptr ? identity_of(trace, *leaf) : Identity{0, key.leaf, 1};
}

bool has_role(const Trace& trace, const Value& value, Role role) {
  const Label* const label = trace.label(value);
  return label != nullptr && label->role == role;
}

std::vector<const Value*> written_values(const Trace& trace, const Value& value) {
  std::vector<const Value*> found;
  std::vector pending{&value};
  while (!pending.empty()) {
    const Value* const next = pending.back();
    pending.pop_back();
    const std::size_t waiting = pending.size();
    for (const ValueId id : next->op == 0 ? next->sources : std::span<const ValueId>{}) {
      if (const Value* source = trace.find_value(id)) pending.push_back(source);
    }
    if (pending.size() == waiting) found.push_back(next);
  }
  return found;
}

bool is_used(const Trace& trace, const Op& op, const Port& input) {
  return input.access != Access::kShapeOnly || trace.kind(op) == OpKind::kView;
}

std::span<const Op> ops_of_step(const Trace& trace, std::uint64_t step) {
  const auto found = std::ranges::equal_range(trace.ops, step, {}, &Op::step);
  return {found.begin(), found.end()};
}

bool stands_on(const Trace& trace, StackId stack, StackId base) {
  while (stack > base) stack = trace.stacks[stack].caller;
  return stack == base;
}

std::vector<const Op*> forward_ops_of(const Trace& trace, const Node& node, OpId next_function) {
  if (const Op* op = trace.find_op(node.forward_op)) return {op};
  std::vector<const Op*> found;
  const OpId first = trace.op_from(node.function_op);
  for (OpId id = first; id != 0; id = trace.op_from(id + 1)) {
    const Op* const op = trace.find_op(id);
    if (op == nullptr || (id == trace.op_from(next_function) && id != first)) break;
    if (op->thread != node.key.thread) continue;
    // A hidden kernel has the stack of the function's call.
    const bool is_after = op->stack == node.forward_stack && trace.kind(*op) != OpKind::kHiddenKernel;
    if (is_after || !stands_on(trace, op->stack, node.forward_stack)) break;
    found.push_back(op);
  }
  return found;
}

OpPlace locate(const Trace& trace, const Node& node) {
  OpPlace place = locate(trace, Op{.step = node.step,
                                   .node = node.id,
                                   .stack = node.forward_stack,
                                   .module = node.module,
                                   .phase = Phase::kBackward});
  place.name = place.forward_op.empty() ? place.node : place.forward_op;
  return place;
}

}  // namespace opscope
