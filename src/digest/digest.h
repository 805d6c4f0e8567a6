#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "opscope/dtype.h"

namespace opscope {

inline constexpr std::size_t kSketchSize = 32;

// What one pass over a tensor learns. A complex element counts as two numbers, its real part first.
struct Digest {
  std::uint64_t count = 0;
  std::uint64_t nan = 0;
  std::uint64_t pos_inf = 0;
  std::uint64_t neg_inf = 0;
  std::uint64_t zero = 0;

  // Of the finite numbers, and 0 when there are none. Unlike the sum and the L2 norm, these cannot overflow.
  double min = 0;
  double max = 0;
  double mean = 0;
  double rms = 0;

  // Of the elements' bits and logical indices.
  std::uint64_t checksum = 0;

  // Signed sums of the finite numbers, each stored divided by 2^sketch_exponent.
  std::array<float, kSketchSize> sketch{};
  std::int32_t sketch_exponent = 0;

  // It has no sketch, and its checksum covers only the counts and the extremes. So it can show that two tensors differ,
  // and never that they agree.
  bool is_brief = false;

  std::uint64_t nonfinite() const { return nan + pos_inf + neg_inf; }
  std::uint64_t finite() const { return count - nonfinite(); }
  long double l2() const;

  bool operator==(const Digest&) const = default;
};

struct StridedTensor {
  const void* data = nullptr;  // the element whose indices are all 0
  DType dtype = DType::kOther;
  std::span<const std::int64_t> shape{};
  std::span<const std::int64_t> strides{};  // in elements; may be zero or negative

  // Both empty, or the shape of the tensor that this one is a shard of and the shard's first index in it.
  std::span<const std::int64_t> global_shape{};
  std::span<const std::int64_t> global_offset{};
};

// Calls task(context, i) once for each i below count, on any threads, and returns when all have finished.
using ParallelFor = void (*)(std::size_t count, void (*task)(void* context, std::size_t index), void* context);

// The result has the same bits whatever the strides and however parallel_for spreads the work.
Digest compute_digest(const StridedTensor& tensor, ParallelFor parallel_for = nullptr);

Digest made_brief(Digest digest);

// The digest of two disjoint shards of one tensor taken together.
Digest merge_shards(const Digest& a, const Digest& b);

// Estimates the L2 norm of the elementwise difference between two tensors of one shape.
long double sketch_distance(const Digest& a, const Digest& b);

}  // namespace opscope
