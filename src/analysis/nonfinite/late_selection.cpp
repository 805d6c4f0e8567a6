// A branch that was not taken gets a gradient of zeros, and 0 times its infinite derivative is NaN.
#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {
namespace {

// From the birth on. Other threads' ops may lie between them.
std::vector<const Op*> rest_of_node(const Trace& trace, const Op& first) {
  constexpr std::size_t kMostOps = 32;
  std::vector<const Op*> ops;
  for (const Op& op :
       std::span(trace.ops).subspan(static_cast<std::size_t>(&first - trace.ops.data())) | std::views::take(kMostOps)) {
    if (op.node == first.node) ops.push_back(&op);
  }
  return ops;
}

bool makes_nan(const Lineage& lineage, const Op& op) {
  return std::ranges::any_of(op.outputs, [&](const Port& port) {
    const Value* const result = lineage.trace().find_value(port.value);
    return result != nullptr && lineage.link(*result, NonFiniteKind::kNan) != nullptr;
  });
}

// Formulas select too, as that of clamp does, so the op that counts is the forward one.
const Op* selection_behind(const Lineage& lineage, const Operand& gradient, int ops_left) {
  const Trace& trace = lineage.trace();
  const Node* const node = gradient.maker != nullptr ? trace.find_node(gradient.maker->node) : nullptr;
  if (ops_left == 0 || node == nullptr || gradient.digest.zero == 0) return nullptr;
  const Op* const forward = trace.find_op(node->forward_op);
  if (forward != nullptr && trace.meaning(*forward).has(kSelects) && trace.meaning(*forward).has(kMasksScores))
    return forward;
  for (const Operand& earlier : operands_behind(lineage, gradient)) {
    if (earlier.share_of_zeros() < gradient.share_of_zeros()) continue;
    if (const Op* const found = selection_behind(lineage, earlier, ops_left - 1)) return found;
  }
  return nullptr;
}

}  // namespace

const Op* find_late_selection(const BirthEvidence& evidence) {
  constexpr int kMostOpsBetween = 8;
  const Lineage& lineage = evidence.lineage;
  for (const Op* op : rest_of_node(evidence.trace, evidence.op)) {
    if (!makes_nan(lineage, *op)) continue;
    for (const Operand& operand : operands_of(lineage, *op, 0)) {
      if (const Op* const found = selection_behind(lineage, operand, kMostOpsBetween)) return found;
    }
  }
  return nullptr;
}

}  // namespace opscope
