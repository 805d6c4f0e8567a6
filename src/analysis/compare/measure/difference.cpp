#include "analysis/compare/measure/difference.h"

#include <algorithm>
#include <cmath>

namespace opscope {
namespace {

// Its large negative numbers swamp the sums, and differ between precisions.
bool is_masked(const Digest& digest) {
  return digest.min < kMaskValue && digest.min < -kMaskDominance * std::abs(digest.max);
}

// Views that borrow their digests can be compared through the lenders if both rearrange them alike.
const Value* lender_in_common_order(const Trace& trace, const Value& value, const Trace& other_trace,
                                    const Value& other) {
  const auto same_layout = [](const Layout& a, const Layout& b) {
    return std::ranges::equal(a.shape, b.shape) && std::ranges::equal(a.strides, b.strides);
  };
  const Value* const lender = trace.find_value(value.digest.lender);
  const Value* const other_lender = other_trace.find_value(other.digest.lender);
  const bool is_alike = lender != nullptr && other_lender != nullptr && value.digest.rearranged &&
                        other.digest.rearranged && same_layout(trace.layout(value), other_trace.layout(other)) &&
                        same_layout(trace.layout(*lender), other_trace.layout(*other_lender));
  return is_alike ? lender : nullptr;
}

void measure_scaled(const Digest& a, const Digest& b, double scale, bool has_order, Difference& difference) {
  difference.scale = scale;
  difference.rms = std::max(a.rms, b.rms / scale);
  difference.error = difference.shift = 0;
  if (difference.rms == 0) return;
  difference.error = difference.shift = std::abs(a.rms - b.rms / scale) / difference.rms;
  if (!has_order) return;
  const double unit_a = std::ldexp(1.0, a.sketch_exponent) / difference.rms;
  const double unit_b = std::ldexp(1.0, b.sketch_exponent) / difference.rms / scale;
  double squares = 0;
  for (std::size_t i = 0; i < kSketchSize; ++i) {
    const double delta = a.sketch[i] * unit_a - b.sketch[i] * unit_b;
    squares += delta * delta;
  }
  difference.error =
      std::min(kMostError, std::max(difference.shift, std::sqrt(squares / static_cast<double>(a.count))));
}

}  // namespace

std::optional<Difference> measure_difference(const Trace& reference_trace, const Value& reference,
                                             const Trace& candidate_trace, const Value& candidate, double loss_scale) {
  auto difference = measure_least_difference(reference_trace, reference, candidate_trace, candidate, loss_scale);
  if (difference && difference->is_brief) difference.reset();
  return difference;
}

std::optional<Difference> measure_least_difference(const Trace& reference_trace, const Value& reference,
                                                   const Trace& candidate_trace, const Value& candidate,
                                                   double loss_scale) {
  const DType type_a = reference_trace.layout(reference).dtype;
  const DType type_b = candidate_trace.layout(candidate).dtype;
  const Value* const lender_a = lender_in_common_order(reference_trace, reference, candidate_trace, candidate);
  const Value* const lender_b = lender_in_common_order(candidate_trace, candidate, reference_trace, reference);
  const auto a = reference_trace.digest(lender_a != nullptr ? *lender_a : reference);
  const auto b = candidate_trace.digest(lender_b != nullptr ? *lender_b : candidate);
  if (!a || !b || a->count != b->count || is_floating(type_a) != is_floating(type_b)) return std::nullopt;
  const bool is_brief = a->is_brief || b->is_brief;
  const bool has_order =
      !is_brief && (lender_a != nullptr || (!reference.digest.rearranged && !candidate.digest.rearranged));

  Difference difference{.rounding = std::max(rounding_of(type_a), rounding_of(type_b)),
                        .rms = a->rms,
                        .count = a->count,
                        .is_identical = has_order && type_a == type_b && a->checksum == b->checksum,
                        .is_discrete = !is_floating(type_a),
                        .is_partial = !has_order || is_masked(*a) || is_masked(*b),
                        .is_brief = is_brief};
  if (difference.is_identical) {
    difference.is_partial = false;
    return difference;
  }
  if (is_masked(*a) != is_masked(*b) && a->neg_inf != b->neg_inf) return std::nullopt;

  measure_scaled(*a, *b, is_masked(*a) && is_masked(*b) ? b->min / a->min : 1, has_order, difference);
  difference.scale = 1;
  if (Difference scaled = difference; loss_scale != 1 && !difference.is_discrete && difference.error > 0) {
    measure_scaled(*a, *b, loss_scale, has_order, scaled);
    if (scaled.error < difference.error || (difference.error > kOtherScale && scaled.shift < difference.shift))
      difference = scaled;
  }
  difference.differs_in_nonfinite = (a->nan != 0) != (b->nan != 0) || (a->pos_inf != 0) != (b->pos_inf != 0);
  if (difference.differs_in_nonfinite || a->neg_inf != b->neg_inf) difference.error = std::max(difference.error, 1.0);
  if (difference.is_discrete)
    difference.error = difference.error > kFloatRounding || (has_order && type_a == type_b) ? 1 : 0;
  if (b->zero > a->zero)
    difference.lost_share = static_cast<double>(b->zero - a->zero) / static_cast<double>(a->count - a->zero);
  return difference;
}

}  // namespace opscope
