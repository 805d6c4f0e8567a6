// Memory that was read before anything had written it, and the parameter that it belongs to.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {
namespace {

// A model may be cast or moved between its allocation and its naming.
std::string name_of_memory(const Trace& trace, const Value& first) {
  const Value* value = &first;
  for (auto op = std::ranges::lower_bound(trace.ops, first.op, {}, &Op::id);
       op != trace.ops.end() && trace.label(*value) == nullptr; ++op) {
    const OpMeaning& meaning = trace.meaning(*op);
    if (op->outputs.empty() || (!meaning.keeps_values() && meaning.role != OpRole::kCopy)) continue;
    const bool copies_it = std::ranges::any_of(op->inputs, [&](const Port& port) {
      const Value* const input = reads(port.access) ? trace.find_value(port.value) : nullptr;
      return input != nullptr && input->storage == value->storage;
    });
    if (const Value* copy = copies_it ? trace.find_value(op->outputs.front().value) : nullptr) value = copy;
  }
  const Label* const label = trace.label(*value);
  return std::string(trace.text(label != nullptr ? label->name : 0));
}

std::optional<NonFiniteCause> as_uninitialized(const Trace& trace, const Operand& operand) {
  const Op* const allocation = trace.find_op(operand.base->op);
  if (operand.base->origin != Origin::kUninitialized || allocation == nullptr) return std::nullopt;
  return NonFiniteCause{.kind = NonFiniteCause::kUninitializedFinite,
                        .subject = name_of_memory(trace, *operand.value),
                        .range = {operand.digest.min, operand.digest.max},
                        .source = locate(trace, *allocation)};
}

}  // namespace

NonFiniteCause explain_uninitialized(const Trace& trace, const Birth& birth) {
  const Digest digest = trace.digest(*birth.value).value_or(Digest{});
  return {.kind = NonFiniteCause::kUninitialized,
          .subject = name_of_memory(trace, *birth.value),
          .count = digest.nonfinite(),
          .total = digest.count};
}

std::optional<NonFiniteCause> find_uninitialized_size(const BirthEvidence& evidence) {
  constexpr int kMostOps = 1000;
  // No weight that a file or NumPy has filled in is as large.
  const double huge = std::min(1e9, traits(evidence.dtype).largest / 64);
  std::vector<Operand> operands = operands_of(evidence.lineage, evidence.op, evidence.birth.item);
  for (int ops = 0; ops < kMostOps && !operands.empty(); ++ops) {
    const Operand largest = std::ranges::max(operands, {}, &Operand::size);
    if (largest.size() < huge) break;
    if (largest.maker == nullptr) return as_uninitialized(evidence.trace, largest);
    operands = operands_behind(evidence.lineage, largest);
  }
  return std::nullopt;
}

std::optional<NonFiniteCause> find_uninitialized_zeros(const Lineage& lineage, const Operand& input) {
  const auto trail = trail_of_zeros(lineage, input);
  // Fresh pages are zero. Other numbers may have been written through NumPy or a pointer.
  if (trail.empty() || trail.back().size() != 0) return std::nullopt;
  return as_uninitialized(lineage.trace(), trail.back());
}

}  // namespace opscope
