#include "analysis/compare/measure/difference.h"

#include <algorithm>
#include <cmath>

namespace opscope {
namespace {

// Masks are written as -Inf, -1e9 or the type's lowest number, and a cast turns one into another.
bool has_mask(const Digest& digest) { return digest.neg_inf != 0 || digest.min < kMaskValue; }

// The mask swamps the sums, unless it is -Inf, which they leave out.
bool is_swamped(const Digest& digest) {
  return has_mask(digest) && digest.min < std::min(kMaskValue, -kMaskDominance * std::abs(digest.max));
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

// A statistic that a dump lacks is NaN.
double size_of(double statistic) { return std::isfinite(statistic) ? std::abs(statistic) : 0; }

void measure_statistics(const Digest& a, const Digest& b, double scale, Difference& difference) {
  const auto distance = [&](double left, double right, double size) {
    return size > 0 ? size_of(right / scale - left) / size : 0;
  };
  const double largest_a = std::max(size_of(a.min), size_of(a.max));
  const double largest_b = std::max(size_of(b.min), size_of(b.max));
  const double largest = std::max(largest_a, largest_b / scale);
  difference.scale = scale;
  difference.rms = std::max(size_of(a.rms), size_of(b.rms) / scale);
  difference.error = difference.shift = 0;
  if (has_mask(a) && has_mask(b)) {
    // The largest score may be near 0 by chance, where its error says nothing.
    const double size = std::max({1.0, size_of(a.max), size_of(b.max) / scale});
    difference.error = a.max < kMaskValue && b.max < kMaskValue ? 0 : distance(a.max, b.max, size);
  } else if (a.nonfinite() == 0 && b.nonfinite() == 0) {
    difference.shift = std::max(distance(a.rms, b.rms, difference.rms), distance(largest_a, largest_b, largest));
    difference.error = std::max({difference.shift, distance(a.min, b.min, largest), distance(a.max, b.max, largest),
                                 distance(a.mean, b.mean, largest)});
  }
}

// Dumps may not count such elements, and an Inf may be hidden behind a NaN.
bool only_one_is_flawed(const Digest& a, const Digest& b) {
  const bool are_masked = has_mask(a) && has_mask(b);
  const auto is_flawed = [&](const Digest& one) { return one.nonfinite() > (are_masked ? one.neg_inf : 0); };
  return is_flawed(a) != is_flawed(b);
}

bool fits_better(const Difference& scaled, const Difference& plain) {
  return scaled.error < plain.error || (plain.error > kOtherScale && scaled.shift < plain.shift);
}

Difference measure_without_sketch(const Digest& a, const Digest& b, double loss_scale, Difference difference) {
  measure_statistics(a, b, 1, difference);
  if (Difference scaled = difference; loss_scale != 1) {
    measure_statistics(a, b, loss_scale, scaled);
    if (fits_better(scaled, difference)) difference = scaled;
  }
  difference.differs_in_nonfinite = only_one_is_flawed(a, b);
  if (difference.differs_in_nonfinite) difference.error = std::max(difference.error, 1.0);
  return difference;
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
  const bool has_order = lender_a != nullptr || (!reference.digest.rearranged && !candidate.digest.rearranged);
  return a && b ? measure_digests(*a, type_a, *b, type_b, has_order, loss_scale) : std::nullopt;
}

std::optional<Difference> measure_digests(const Digest& a, DType type_a, const Digest& b, DType type_b, bool has_order,
                                          double loss_scale) {
  if (a.count != b.count) return std::nullopt;
  const double rounding = std::max(rounding_of(type_a), rounding_of(type_b));
  if (a.is_brief || b.is_brief) {
    return measure_without_sketch(a, b, loss_scale,
                                  {.rounding = rounding,
                                   .count = a.count,
                                   .is_discrete = !is_floating(type_a),
                                   .is_partial = true,
                                   .is_brief = true});
  }
  if (is_floating(type_a) != is_floating(type_b)) return std::nullopt;

  Difference difference{.rounding = rounding,
                        .rms = a.rms,
                        .count = a.count,
                        .is_identical = has_order && type_a == type_b && a.checksum == b.checksum,
                        .is_discrete = !is_floating(type_a),
                        .is_partial = !has_order || is_swamped(a) || is_swamped(b)};
  if (difference.is_identical) {
    difference.is_partial = false;
    return difference;
  }
  if (is_swamped(a) != is_swamped(b) && a.neg_inf != b.neg_inf) return std::nullopt;

  measure_scaled(a, b, is_swamped(a) && is_swamped(b) ? b.min / a.min : 1, has_order, difference);
  difference.scale = 1;
  if (Difference scaled = difference; loss_scale != 1 && !difference.is_discrete && difference.error > 0) {
    measure_scaled(a, b, loss_scale, has_order, scaled);
    if (fits_better(scaled, difference)) difference = scaled;
  }
  difference.differs_in_nonfinite = (a.nan != 0) != (b.nan != 0) || (a.pos_inf != 0) != (b.pos_inf != 0);
  if (difference.differs_in_nonfinite || a.neg_inf != b.neg_inf) difference.error = std::max(difference.error, 1.0);
  if (difference.is_discrete)
    difference.error = difference.error > kFloatRounding || (has_order && type_a == type_b) ? 1 : 0;
  if (b.zero > a.zero)
    difference.lost_share = static_cast<double>(b.zero - a.zero) / static_cast<double>(a.count - a.zero);
  return difference;
}

}  // namespace opscope
