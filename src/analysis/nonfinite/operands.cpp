#include "analysis/nonfinite/operands.h"

#include <cmath>

namespace opscope {
namespace {

const Value& base_of_view(const Trace& trace, const Value& value) {
  const Value* base = &value;
  while (base->sources.size() == 1) {
    const Value* const source = trace.find_value(base->sources.front());
    if (source == nullptr || source->id >= base->id) break;
    base = source;
  }
  return *base;
}

// Whether zeros and negative numbers in the result can only be those of this operand.
bool hands_zeros_on(const Lineage& lineage, const Operand& result, const Operand& operand) {
  constexpr double kLargestEpsilon = 1e-2;
  const OpMeaning& meaning = lineage.trace().meaning(*result.maker);
  if (meaning.is_sum()) {
    // As in a running average.
    if (meaning.role == OpRole::kAdd && result.digest.min < 0 && result.digest.min >= operand.digest.min) return true;
    const auto numbers = numbers_behind(lineage, result);
    const bool is_negated =
        std::abs(result.digest.mean + operand.digest.mean) < std::abs(result.digest.mean - operand.digest.mean);
    return numbers.size() == 1 && std::abs(numbers.front()) <= kLargestEpsilon &&
           (meaning.role == OpRole::kAdd || !is_negated);
  }
  const bool scales = meaning.role == OpRole::kMultiply || meaning.role == OpRole::kDivide ||
                      meaning.role == OpRole::kTotal || meaning.singularity == Singularity::kRoot ||
                      meaning.singularity == Singularity::kPower;
  // As relu and abs do.
  const bool cuts_below = result.digest.max == operand.digest.max || result.digest.max == operand.size();
  return scales || cuts_below || meaning.keeps_values() || meaning.has(kMoves) || meaning.role == OpRole::kClamp;
}

std::optional<Operand> source_of_zeros(const Lineage& lineage, const Operand& result) {
  auto operands = operands_behind(lineage, result);
  if (operands.empty()) return std::nullopt;
  if (lineage.trace().meaning(*result.maker).role == OpRole::kDivide) operands.resize(1);
  std::erase_if(operands, [&](const Operand& operand) {
    const bool has_them = operand.digest.min < 0 || (operand.digest.zero != 0 && result.digest.zero != 0);
    return !has_them || is_constant(lineage, operand);
  });
  const bool is_one = !operands.empty() && std::ranges::all_of(operands, [&](const Operand& operand) {
    return operand.base == operands.front().base;
  });
  return is_one && hands_zeros_on(lineage, result, operands.front()) ? std::optional(operands.front()) : std::nullopt;
}

}  // namespace

std::vector<Operand> operands_of(const Lineage& lineage, const Op& op, std::uint32_t item) {
  const Trace& trace = lineage.trace();
  std::vector<Operand> operands;
  for (const Value* value : lineage.inputs_of(op, item)) {
    const DType dtype = trace.layout(*value).dtype;
    const auto digest = is_floating(dtype) ? trace.digest(*value) : std::nullopt;
    if (!digest || digest->count == 0) continue;
    const Value& base = base_of_view(trace, *value);
    const Op* maker = base.origin == Origin::kComputed ? trace.find_op(base.op) : nullptr;
    if (maker != nullptr && maker->id >= op.id) maker = nullptr;
    operands.push_back({value, &base, maker, maker != nullptr ? lineage.item_of(*maker, base) : 0, dtype, *digest});
  }
  return operands;
}

std::vector<Operand> operands_behind(const Lineage& lineage, const Operand& result) {
  return result.maker != nullptr ? operands_of(lineage, *result.maker, result.item) : std::vector<Operand>();
}

bool is_constant(const Lineage& lineage, const Operand& operand) {
  return operand.digest.min == operand.digest.max && operand.base->origin != Origin::kUninitialized &&
         !operand.value->requires_grad && operands_behind(lineage, operand).empty();
}

std::vector<double> numbers_behind(const Lineage& lineage, const Operand& result) {
  std::vector<double> numbers;
  if (result.maker == nullptr) return numbers;
  for (const Scalar& scalar : result.maker->scalars) {
    const bool is_number = scalar.kind == ScalarKind::kReal || scalar.kind == ScalarKind::kInteger;
    const bool is_mine = scalar.item == 0 || result.item == 0 || scalar.item == result.item;
    if (is_number && is_mine && lineage.trace().slot_name(*result.maker, scalar.slot) != "alpha")
      numbers.push_back(scalar.number());
  }
  for (const Operand& operand : operands_behind(lineage, result)) {
    if (is_constant(lineage, operand)) numbers.push_back(operand.digest.min);
  }
  return numbers;
}

std::optional<Operand> singular_operand(const BirthEvidence& evidence) {
  const Op* const function = evidence.function();
  if (function == nullptr || evidence.divisor_number()) return std::nullopt;
  const Singularity singularity = evidence.trace.meaning(*function).singularity;
  const auto operands = operands_of(evidence.lineage, *function, function == &evidence.op ? evidence.birth.item : 0);
  if (singularity == Singularity::kNone || operands.empty()) return std::nullopt;
  return singularity == Singularity::kPower ? operands.front() : operands.back();
}

std::vector<Operand> trail_of_zeros(const Lineage& lineage, const Operand& operand) {
  constexpr std::size_t kLongestTrail = 12;
  std::vector<Operand> trail;
  if (operand.digest.zero == 0 && operand.digest.min >= 0) return trail;
  for (std::optional next = operand; next && trail.size() < kLongestTrail;
       next = source_of_zeros(lineage, trail.back()))
    trail.push_back(*next);
  return trail;
}

double spacing_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kComplex128: return 0x1p-52;
    case DType::kFloat16:
    case DType::kComplex32: return 0x1p-10;
    case DType::kBFloat16: return 0x1p-7;
    case DType::kFloat8E4M3: return 0x1p-3;
    case DType::kFloat8E5M2: return 0x1p-2;
    default: return 0x1p-23;
  }
}

}  // namespace opscope
