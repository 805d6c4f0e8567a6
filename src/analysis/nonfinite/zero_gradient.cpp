// An update that divides by the size of a gradient, which was zero.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {
namespace {

// The parameter whose gradient lies in this memory during the step; null if there is none.
const Value* owner_of_gradient(const Trace& trace, const Value& gradient, std::uint64_t step) {
  const auto is_there = [&](ValueId id) {
    const Value* const other = trace.find_value(id);
    return other != nullptr && other->storage == gradient.storage && other->first_byte == gradient.first_byte;
  };
  for (const Mark& mark : std::ranges::equal_range(trace.marks, step, {}, &Mark::step)) {
    if (mark.kind == MarkKind::kGradient && is_there(mark.value)) return trace.find_value(mark.subject);
  }
  for (const ParameterState& state :
       std::ranges::equal_range(trace.parameter_states, step, {}, &ParameterState::step)) {
    if (is_there(state.gradient)) return trace.find_value(state.parameter);
  }
  return nullptr;
}

// A parameter that took no part in the step keeps the zeros that it was cleared to.
bool is_gradient_of_step(const Lineage& lineage, const Operand& operand, std::uint64_t step) {
  if (operand.maker == nullptr) return false;
  if (operand.maker->phase == Phase::kBackward) return operand.maker->step == step;
  return operands_behind(lineage, operand).empty() &&
         owner_of_gradient(lineage.trace(), *operand.value, step) != nullptr;
}

bool adds_zero(const Lineage& lineage, const Operand& result) {
  return lineage.trace().meaning(*result.maker).role == OpRole::kAdd && operands_behind(lineage, result).size() == 1 &&
         numbers_behind(lineage, result) == std::vector{0.0};
}

NonFiniteCause zero_gradient_cause(const Trace& trace, const Operand& gradient, std::uint64_t step, const Op* epsilon) {
  const Value* const owner = owner_of_gradient(trace, *gradient.value, step);
  const Label* const label = owner != nullptr ? trace.label(*owner) : nullptr;
  return {.kind = NonFiniteCause::kZeroGradient,
          .subject = std::string(trace.text(label != nullptr ? label->name : 0)),
          .source = epsilon != nullptr ? std::optional(locate(trace, *epsilon)) : std::nullopt,
          .count = gradient.digest.zero,
          .total = gradient.digest.count};
}

}  // namespace

std::optional<NonFiniteCause> find_zero_gradient(const BirthEvidence& evidence) {
  constexpr std::size_t kMostTensors = 2000;
  const Lineage& lineage = evidence.lineage;
  const std::uint64_t step = evidence.op.step;
  if (evidence.op.phase != Phase::kOptimizer) return std::nullopt;

  // The gradient must have zeros enough to explain those of the divisor.
  double least_share = evidence.divisor_number() ? 1 : 0;
  std::vector<Operand> open = operands_of(lineage, evidence.op, evidence.birth.item);
  const Op* epsilon = nullptr;
  if (const auto divisor = singular_operand(evidence)) {
    open = {*divisor};
    least_share = divisor->share_of_zeros();
  } else if (evidence.meaning.role == OpRole::kOptimizerUpdate) {
    if (evidence.scalar("eps") != 0.0) return std::nullopt;
    epsilon = &evidence.op;
  }

  std::set<const Value*> seen;
  while (!open.empty() && seen.size() < kMostTensors) {
    const Operand operand = open.back();
    open.pop_back();
    if (operand.digest.zero == 0 || operand.maker == nullptr || !seen.insert(operand.value).second) continue;
    if (is_gradient_of_step(lineage, operand, step)) {
      if (operand.share_of_zeros() >= least_share) return zero_gradient_cause(evidence.trace, operand, step, epsilon);
    } else if (operand.maker->phase == Phase::kOptimizer && operand.maker->step == step) {
      if (adds_zero(lineage, operand)) epsilon = operand.maker;
      const auto earlier = operands_behind(lineage, operand);
      open.insert(open.end(), earlier.begin(), earlier.end());
    }
  }
  return std::nullopt;
}

}  // namespace opscope
