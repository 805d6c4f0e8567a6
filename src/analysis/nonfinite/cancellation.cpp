// A difference that cannot be negative, and that rounding has taken to 0 or below.
#include <algorithm>
#include <cmath>
#include <vector>

#include "analysis/nonfinite/deeper_causes.h"

namespace opscope {
namespace {

constexpr int kDeepestTerm = 5;

// How a term was computed since the products in it were taken.
struct TermHistory {
  bool has_product = false;
  bool has_square = false;
  DType coarsest = DType::kFloat64;
};

void follow_term(const Lineage& lineage, const Operand& term, int depth, TermHistory& history) {
  if (term.maker == nullptr || depth == kDeepestTerm) return;
  if (spacing_of(term.dtype) > spacing_of(history.coarsest)) history.coarsest = term.dtype;
  const OpMeaning& meaning = lineage.trace().meaning(*term.maker);
  const auto operands = operands_behind(lineage, term);
  const bool multiplies = meaning.role == OpRole::kMultiply || meaning.role == OpRole::kMatrixProduct;
  if (meaning.singularity == Singularity::kPower || (multiplies && operands.size() > 1)) {
    history.has_product = true;
    history.has_square |= !multiplies || operands.front().base == operands.back().base;
    return;
  }
  if (!meaning.has(kLinear) && !meaning.has(kMoves) && !meaning.has(kCancels)) return;
  for (const Operand& operand : operands) follow_term(lineage, operand, depth + 1, history);
}

// Long sums gather the errors of many terms, but narrow types add up in float32 and round once.
double roundings_allowed(DType dtype) { return traits(dtype).bytes > 2 ? 256 : 4; }

std::optional<NonFiniteCause> as_cancellation(const Lineage& lineage, const Operand& difference) {
  if (difference.maker == nullptr) return std::nullopt;
  const OpMeaning& meaning = lineage.trace().meaning(*difference.maker);
  const bool adds_product = meaning.bias_input == 0;
  if (!meaning.is_sum() && !adds_product) return std::nullopt;

  auto terms = operands_behind(lineage, difference);
  if (adds_product && terms.size() > 1) terms.resize(1);
  TermHistory history{.has_product = adds_product, .coarsest = difference.dtype};
  std::vector<double> sizes;
  if (!adds_product && terms.size() == 1) sizes = numbers_behind(lineage, difference);
  bool has_zero_terms = !terms.empty();
  for (const Operand& term : terms) {
    sizes.push_back(term.size());
    follow_term(lineage, term, 0, history);
    has_zero_terms &= term.digest.zero != 0;
  }
  if (sizes.size() < (adds_product ? 1U : 2U)) return std::nullopt;
  const double size = std::abs(std::ranges::min(sizes, {}, [](double term) { return std::abs(term); }));
  const double lowest = difference.digest.min;
  if (lowest > 0 || -lowest > roundings_allowed(history.coarsest) * spacing_of(history.coarsest) * size)
    return std::nullopt;

  // A small negative number is common, and so is 0. They point to rounding where a sum of squares was meant.
  const bool is_from_one = !adds_product && terms.size() == 1;
  const bool is_plain_zero = lowest == 0 && (has_zero_terms || is_from_one || !history.has_square);
  if (is_plain_zero || !history.has_product) return std::nullopt;
  return NonFiniteCause{.kind = NonFiniteCause::kCancellation,
                        .dtype = history.coarsest,
                        .source = locate(lineage.trace(), *difference.maker),
                        .number = lowest,
                        .limit = size};
}

}  // namespace

std::optional<NonFiniteCause> find_cancellation(const Lineage& lineage, const Operand& input) {
  for (const Operand& earlier : trail_of_zeros(lineage, input)) {
    if (auto cause = as_cancellation(lineage, earlier)) return cause;
  }
  return std::nullopt;
}

}  // namespace opscope
