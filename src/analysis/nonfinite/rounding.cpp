// A value that lay beside a singular point until its type rounded it onto that point.
#include <algorithm>
#include <cmath>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {
namespace {

constexpr double kLeastFloat16 = 0x1p-24;
constexpr double kNearOne = 0x1p-5;  // a few roundings of bfloat16

NonFiniteCause rounded_at(const Lineage& lineage, const Operand& result, NonFiniteCause::Kind kind, double number,
                          double limit) {
  return {.kind = kind,
          .dtype = result.dtype,
          .source = locate(lineage.trace(), *result.maker),
          .number = number,
          .limit = limit};
}

// The extreme that may be 1 or -1: the outermost, or the lowest of numbers that come down to 1.
double edge_of(const Operand& operand) {
  const Digest& digest = operand.digest;
  if (digest.min >= 1 - kNearOne && digest.max > 1 + kNearOne) return digest.min;
  return digest.max >= -digest.min ? digest.max : digest.min;
}

bool is_narrow(const Operand& operand) { return traits(operand.dtype).bytes <= 2; }

bool lies_above_one(const Operand& operand) { return operand.size() > 1 + kNearOne; }

bool reaches_one(const Operand& operand) {
  const double edge = std::abs(edge_of(operand));
  return lies_above_one(operand) ? edge <= 1 : edge >= 1;
}

// Numbers are twice as dense below 1 as above it.
bool rounds_to_one(double number, DType dtype) {
  const double excess = std::abs(number) - 1;
  return excess != 0 && excess <= spacing_of(dtype) / 2 && excess >= -spacing_of(dtype) / 4;
}

bool takes_epsilon(const OpMeaning& meaning) { return meaning.is_sum() || meaning.role == OpRole::kClamp; }

std::optional<NonFiniteCause> epsilon_lost_at_one(const Lineage& lineage, const Operand& result) {
  const OpMeaning& meaning = lineage.trace().meaning(*result.maker);
  if (!takes_epsilon(meaning) && meaning.role != OpRole::kMultiply) return std::nullopt;
  const double one = std::copysign(1, edge_of(result));
  if (edge_of(result) != one) return std::nullopt;
  for (const double number : numbers_behind(lineage, result)) {
    const bool is_other_bound = meaning.role == OpRole::kClamp && number * one < 0;
    const bool vanishes = meaning.is_sum() && number != 0 && std::abs(number) <= spacing_of(result.dtype) / 2;
    if (vanishes || (rounds_to_one(number, result.dtype) && !is_other_bound))
      return rounded_at(lineage, result, NonFiniteCause::kLostEpsilon, number,
                        vanishes ? one : std::copysign(1, number));
  }
  return std::nullopt;
}

// For the first tensor to hold the 1. A bound, a fill and a division by the maximum give it in any type.
std::optional<NonFiniteCause> rounded_to_one(const Lineage& lineage, const Operand& result,
                                             const std::vector<Operand>& operands) {
  const OpMeaning& meaning = lineage.trace().meaning(*result.maker);
  if (operands.empty()) return std::nullopt;
  if (meaning.role == OpRole::kCast || meaning.role == OpRole::kCopy) {
    const double before = edge_of(operands.back());
    if (!rounds_to_one(before, result.dtype)) return std::nullopt;
    return rounded_at(lineage, result, NonFiniteCause::kRoundedByCast, before, edge_of(result));
  }
  const bool has_bound = !meaning.is_sum() && std::ranges::any_of(operands, [&](const Operand& operand) {
    return operand.size() == 1 && is_constant(lineage, operand);
  });
  const bool is_by_maximum =
      meaning.role == OpRole::kDivide && operands.size() == 2 && operands.front().size() == operands.back().size();
  if (!is_narrow(result) || has_bound || is_by_maximum || meaning.role == OpRole::kClamp || meaning.has(kMoves) ||
      meaning.has(kDiscontinuous))
    return std::nullopt;
  return rounded_at(lineage, result, NonFiniteCause::kRoundedResult, edge_of(result), spacing_of(result.dtype));
}

std::optional<NonFiniteCause> follow_one(const Lineage& lineage, Operand value) {
  constexpr int kMostOps = 12;
  for (int ops = 0; ops < kMostOps && value.maker != nullptr; ++ops) {
    if (auto lost = epsilon_lost_at_one(lineage, value)) return lost;
    const auto operands = operands_behind(lineage, value);
    const auto earlier = std::ranges::find_if(operands, [&](const Operand& operand) {
      return reaches_one(operand) && lies_above_one(operand) == lies_above_one(value) && !is_constant(lineage, operand);
    });
    // The terms of a narrow sum may hold a 1 by chance.
    const bool is_narrow_sum = lineage.trace().meaning(*value.maker).has(kCancels) && is_narrow(value);
    if (earlier == operands.end() || is_narrow_sum) return rounded_to_one(lineage, value, operands);
    value = *earlier;
  }
  return std::nullopt;
}

// As in 1 - p.
std::optional<NonFiniteCause> rounded_complement(const Lineage& lineage, const Operand& result) {
  if (!lineage.trace().meaning(*result.maker).is_sum() || result.digest.min < -kNearOne) return std::nullopt;
  const auto numbers = numbers_behind(lineage, result);
  if (numbers.size() != 1 || std::abs(std::abs(numbers.front()) - 1) > kNearOne) return std::nullopt;
  for (const Operand& term : operands_behind(lineage, result)) {
    if (!reaches_one(term) || is_constant(lineage, term)) continue;
    if (result.digest.min == 0 && rounds_to_one(numbers.front(), result.dtype))
      return rounded_at(lineage, result, NonFiniteCause::kLostEpsilon, numbers.front(), std::round(numbers.front()));
    return follow_one(lineage, term);
  }
  return std::nullopt;
}

bool has_underflowed(const OpMeaning& meaning, const Operand& result, const std::vector<Operand>& operands) {
  constexpr double kMaskValue = -1e4;
  const bool is_exponential =
      meaning.is_exponential() || meaning.role == OpRole::kSigmoid || meaning.role == OpRole::kSoftmax;
  const bool shrinks =
      meaning.role == OpRole::kCast || meaning.role == OpRole::kMultiply || meaning.singularity == Singularity::kPower;
  return !operands.empty() && std::ranges::all_of(operands, [&](const Operand& operand) {
    if (is_exponential) return operand.digest.nonfinite() == 0 && operand.digest.min > kMaskValue;
    return shrinks && operand.digest.zero == 0 && result.digest.zero != 0;
  });
}

// Of the types that train, only float16 has no room for a usual epsilon.
std::optional<NonFiniteCause> rounded_to_zero(const Lineage& lineage, const Operand& result) {
  if (result.dtype != DType::kFloat16 || result.digest.zero == 0) return std::nullopt;
  const OpMeaning& meaning = lineage.trace().meaning(*result.maker);
  for (const double number : numbers_behind(lineage, result)) {
    if (takes_epsilon(meaning) && number != 0 && std::abs(number) <= kLeastFloat16 / 2)
      return rounded_at(lineage, result, NonFiniteCause::kLostEpsilon, number, 0);
    if (meaning.role == OpRole::kMultiply && number == 0) return std::nullopt;
  }
  if (!has_underflowed(meaning, result, operands_behind(lineage, result))) return std::nullopt;
  NonFiniteCause cause = rounded_at(lineage, result, NonFiniteCause::kUnderflow, 0, kLeastFloat16);
  cause.count = result.digest.zero;
  cause.total = result.digest.count;
  return cause;
}

}  // namespace

std::optional<NonFiniteCause> find_rounding(const Lineage& lineage, const Operand& input, Singularity singularity) {
  if (singularity == Singularity::kUnitInterval || singularity == Singularity::kLogOnePlus)
    return reaches_one(input) ? follow_one(lineage, input) : std::nullopt;
  // No epsilon would have saved a number that is well below 0.
  if (singularity != Singularity::kDivision && input.digest.min < -kNearOne) return std::nullopt;
  for (const Operand& earlier : trail_of_zeros(lineage, input)) {
    if (earlier.maker == nullptr) break;
    if (auto cause = rounded_to_zero(lineage, earlier)) return cause;
    if (auto cause = rounded_complement(lineage, earlier)) return cause;
  }
  return std::nullopt;
}

}  // namespace opscope
