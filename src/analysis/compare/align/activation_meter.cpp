#include "analysis/compare/align/activation_meter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/row_distance.h"

namespace opscope {
namespace {

// One token that is far off must not vanish among many.
double pooled_error(std::span<const TokenError> errors) {
  double squares = 0;
  double worst = 0;
  for (const TokenError& one : errors) {
    squares += one.error * one.error;
    worst = std::max(worst, one.error);
  }
  return std::max(std::sqrt(squares / static_cast<double>(errors.size())), worst / kWorstTokenRoom);
}

std::uint64_t first_row(const Batch& batch, const RowOrder& order, std::uint64_t token) {
  const std::uint64_t within = token - batch.first_token;
  return within / batch.length * order.sequence_stride + within % batch.length * order.position_stride;
}

bool has_all_rows(const Trace& trace, const Activation& activation) {
  return activation.rows.size() * activation.width >= trace.element_count(*activation.value);
}

}  // namespace

std::vector<TokenError> ActivationMeter::errors_in_order(const Activation& ours, const RowOrder& order,
                                                         const ActivationSite& theirs, std::size_t their_order,
                                                         std::size_t most_tokens) const {
  const Batch& batch = candidate_.batches()[ours.batch];
  const std::uint64_t tokens = std::min<std::uint64_t>(batch.tokens(), 4 * ours.rows.size());
  // A sample leaves out the first token, which agrees with much that it is not.
  const std::uint64_t stride = std::max<std::uint64_t>(1, std::min(tokens, ours.rows.size()) / most_tokens);
  std::vector<TokenError> errors;
  std::vector<double> sizes;
  for (std::uint64_t at = stride - 1; at < tokens && errors.size() < most_tokens; at += stride) {
    const std::uint64_t token = batch.first_token + at;
    const std::uint32_t partner = tokens_.partners[token];
    const Activation* const other =
        partner != kNone ? reference_.member(theirs, reference_.batch_of(partner)) : nullptr;
    if (other == nullptr || other->rows_per_token == 0) continue;
    // Grouped heads of keys and values may have been repeated in one run alone.
    const auto [fewer, more] = std::minmax(other->rows_per_token, ours.rows_per_token);
    if (more % fewer != 0) continue;
    const RowOrder& fitting = other->orders[their_order].inner_stride != 0
                                  ? other->orders[their_order]
                                  : *std::ranges::find_if(other->orders, &RowOrder::inner_stride);
    const std::uint64_t our_first = first_row(batch, order, token);
    const std::uint64_t their_first = first_row(reference_.batches()[other->batch], fitting, partner);
    RowDistance distance;
    for (std::uint64_t inner = 0; inner < more; ++inner) {
      const std::uint64_t our_row = our_first + inner / (more / ours.rows_per_token) * order.inner_stride;
      const std::uint64_t their_row = their_first + inner / (more / other->rows_per_token) * fitting.inner_stride;
      if (our_row >= ours.rows.size() || their_row >= other->rows.size()) break;
      distance.add(other->rows[their_row], ours.rows[our_row]);
    }
    if (const auto error = distance.error()) {
      errors.push_back({partner, *error});
      sizes.push_back(distance.size());
    }
  }
  // A row far below the usual size is what is left of terms that cancel.
  std::vector<double> sorted = sizes;
  std::ranges::sort(sorted);
  for (std::size_t i = 0; i < errors.size(); ++i) {
    if (sizes[i] < sorted[sorted.size() / 2]) errors[i].error *= sizes[i] / sorted[sorted.size() / 2];
  }
  return errors;
}

std::vector<TokenError> ActivationMeter::token_errors(const Activation& ours, const ActivationSite& theirs,
                                                      std::size_t most_tokens) const {
  std::vector<TokenError> best;
  const Activation& sample = reference_[theirs.members.front()];
  if (ours.rows.empty() || sample.width != ours.width) return best;
  for (const RowOrder& order : ours.orders) {
    for (std::size_t other = 0; order.inner_stride != 0 && other < sample.orders.size(); ++other) {
      if (other != 0 && sample.orders[other].inner_stride == 0) continue;
      auto errors = errors_in_order(ours, order, theirs, other, most_tokens);
      if (!errors.empty() && (best.empty() || pooled_error(errors) < pooled_error(best))) best = std::move(errors);
    }
  }
  return best;
}

const Activation* ActivationMeter::first_counterpart(const Activation& ours, const ActivationSite& theirs) const {
  if (tokens_.is_in_place) return reference_.member(theirs, ours.batch);
  const Batch& batch = candidate_.batches()[ours.batch];
  const auto partners = std::span(tokens_.partners).subspan(batch.first_token, batch.tokens());
  const auto found = std::ranges::find_if(partners, [](std::uint32_t partner) { return partner != kNone; });
  return found == partners.end() ? nullptr : reference_.member(theirs, reference_.batch_of(*found));
}

Anchor ActivationMeter::measure(const Activation& ours, const ActivationSite& theirs, std::size_t most_tokens) const {
  auto errors = token_errors(ours, theirs, most_tokens);
  Anchor by_rows;
  if (!errors.empty()) {
    const Activation* const partner = reference_.member(theirs, reference_.batch_of(errors.front().token));
    const auto middle = errors.begin() + std::ssize(errors) / 2;
    std::ranges::nth_element(errors, middle, {}, &TokenError::error);
    by_rows = {partner, pooled_error(errors),
               errors.size() >= kFewestForMedian ? std::optional(middle->error) : std::nullopt, errors.size()};
  }
  const Activation* const other = tokens_.is_in_place ? first_counterpart(ours, theirs) : nullptr;
  const bool rows_suffice =
      !errors.empty() && by_rows.error < kRelatedError &&
      (most_tokens != kAllTokens || tokens_.counts.padding != 0 || has_all_rows(candidate_.trace(), ours));
  if (other == nullptr || rows_suffice) return by_rows;
  const auto whole = measure_difference(reference_.trace(), *other->value, candidate_.trace(), *ours.value, 1);
  if (!whole || whole->is_partial) return by_rows;
  // The rows may have been taken in a wrong order, or be only the first few.
  const bool trusts_rows =
      !errors.empty() && (by_rows.error < kRelatedError ? by_rows.error > whole->error : by_rows.error < whole->error);
  return trusts_rows ? by_rows
                     : Anchor{other, whole->error,
                              by_rows.median ? std::optional(std::min(*by_rows.median, whole->error)) : std::nullopt};
}

Anchor ActivationMeter::measure_by_nearest_rows(const Activation& ours, const ActivationSite& theirs) const {
  const Activation* const other = first_counterpart(ours, theirs);
  if (other == nullptr || other->width != ours.width) return {};
  std::vector<std::span<const RowSketch>> their_rows;
  for (const ActivationId id : theirs.members) {
    if (!has_all_rows(reference_.trace(), reference_[id])) return {};
    their_rows.push_back(reference_[id].rows);
  }
  auto error = distance_to_nearest(ours.rows, their_rows);
  // Whichever has fewer rows must be found in the other.
  const std::size_t count =
      std::transform_reduce(their_rows.begin(), their_rows.end(), std::size_t{0}, std::plus(), std::ranges::size);
  if (count < ours.rows.size()) {
    error.reset();
    for (const auto rows : has_all_rows(candidate_.trace(), ours) ? their_rows : decltype(their_rows)())
      error = std::max(error, distance_to_nearest(rows, {&ours.rows, 1}));
  }
  return error ? Anchor{other, *error} : Anchor{};
}

}  // namespace opscope
