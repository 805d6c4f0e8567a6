#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "digest/digest.h"

namespace opscope::testing {

using Random = std::mt19937_64;
using Shape = std::vector<std::int64_t>;

// A tensor's elements in row-major order.
struct Sample {
  DType dtype;
  Shape shape;
  std::vector<std::byte> bytes;
};

// A tensor in storage of its own, which ends where its outermost elements do.
struct View {
  DType dtype;
  Shape shape;
  Shape strides;
  std::vector<std::byte> storage;
  std::int64_t origin = 0;

  StridedTensor tensor() const { return {storage.data() + origin * traits(dtype).bytes, dtype, shape, strides}; }
};

std::vector<DType> every_dtype();
std::int64_t element_count(const Shape& shape);
Shape dense_strides(const Shape& shape);
std::int64_t between(Random& random, std::int64_t low, std::int64_t high);

template <typename T>
Sample sample_of(DType dtype, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {dtype, {static_cast<std::int64_t>(bytes.size() / traits(dtype).bytes)}, {bytes.begin(), bytes.end()}};
}

enum class Fill : std::uint8_t {
  kModerate,  // finite, with magnitudes near 1, and some zeros
  kAnyBits,
  kPatchy,  // stretches of zeros, all-ones patterns, tiny numbers and the two above
};

Sample random_sample(DType dtype, const Shape& shape, Fill fill, Random& random);
View random_view(DType dtype, const Shape& shape, const Shape& strides, Fill fill, Random& random);
Sample read_view(const View& view);

Digest digest_of(const Sample& sample, ParallelFor parallel_for = nullptr);

// Runs the check once on each SIMD target that this CPU has.
void on_every_target(const std::function<void()>& check);

}  // namespace opscope::testing
