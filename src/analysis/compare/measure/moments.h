// What does not depend on the order of a tensor's elements, by which a weight is known when it is transposed or fused.
#pragma once

#include <span>

#include "digest/digest.h"

namespace opscope {

// The largest difference in the extremes, the mean and the root mean square, each relative to the tensors' size.
double moments_distance(const Digest& a, const Digest& b);

// As a share of the larger norm, after `b` is divided by `scale`. Without `has_order` or sketches, of the norms alone.
double relative_error(const Digest& a, const Digest& b, bool has_order = true, double scale = 1);

Digest divided(Digest digest, double scale);

inline bool is_constant(const Digest& digest) { return digest.min == digest.max; }

}  // namespace opscope
