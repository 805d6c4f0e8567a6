#pragma once

#include <optional>

#include "analysis/compare/expect/tolerances.h"
#include "trace/trace.h"

namespace opscope {

// How far apart two tensors are, as a share of the larger one's norm.
struct Difference {
  double error = 0;
  double shift = 0;       // of the norm alone, in which a small uniform scaling is plain
  double rounding = 0;    // what one rounding to the coarser of their types would give
  double scale = 1;       // that was taken out of the candidate
  double rms = 0;         // the larger one's, without that scale
  double lost_share = 0;  // of the reference's non-zero elements, how many more are zero in the candidate
  std::uint64_t count = 0;
  bool is_identical = false;
  bool is_discrete = false;  // integers or booleans, which agree or do not
  bool is_partial = false;   // a mask hides the numbers, or their order is unknown, so `error` is a lower bound
  bool is_brief = false;     // either digest
  bool differs_in_nonfinite = false;  // in NaN or +Inf
};

// Nothing if they cannot be compared, as brief digests cannot. The candidate may or may not have been multiplied by
// `loss_scale`.
std::optional<Difference> measure_difference(const Trace& reference_trace, const Value& reference,
                                             const Trace& candidate_trace, const Value& candidate, double loss_scale);

// Takes digests without a sketch too, brief ones and those of dumps, by their extremes, means and norms. Then it is
// partial, and an error of 0 is no sign of agreement.
std::optional<Difference> measure_least_difference(const Trace& reference_trace, const Value& reference,
                                                   const Trace& candidate_trace, const Value& candidate,
                                                   double loss_scale);

// The same for two digests. Without `has_order`, their elements may be in different orders.
std::optional<Difference> measure_digests(const Digest& a, DType type_a, const Digest& b, DType type_b,
                                          bool has_order = true, double loss_scale = 1);

}  // namespace opscope
