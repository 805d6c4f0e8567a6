#include "samples.h"

#include "digest/targets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <numeric>

namespace opscope::testing {
namespace {

// The top byte of a floating type holds the sign and the exponent's high bits.
std::uint64_t moderate_bits(std::size_t width, Random& random) {
  if (random() % 16 == 0) return 0;
  constexpr std::uint64_t kSignAndLowBit = 0x81;
  const std::uint64_t top = (random() & kSignAndLowBit) | (width == 8 ? 0x3F : 0x3E);
  const std::uint64_t wide_exponent = width == 8 ? std::uint64_t{0xC} << 52 : 0;
  return (top << (8 * width - 8)) | wide_exponent | (random() >> 8 >> (64 - 8 * width));
}

std::uint64_t patch_bits(std::uint64_t kind, std::size_t width, Random& random) {
  switch (kind) {
    case 0: return moderate_bits(width, random);
    case 1: return random();
    case 2: return (random() % 2) << (8 * width - 1);
    case 3: return ~std::uint64_t{0};
    default: return random() >> (68 - 8 * width);
  }
}

}  // namespace

std::vector<DType> every_dtype() {
  std::vector<DType> dtypes;
  for (std::size_t code = 1; code < std::size(kDTypeTraits); ++code) dtypes.push_back(static_cast<DType>(code));
  return dtypes;
}

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  return strides;
}

std::int64_t between(Random& random, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(high - low + 1));
}

Sample random_sample(DType dtype, const Shape& shape, Fill fill, Random& random) {
  Sample sample{dtype, shape, std::vector<std::byte>(element_count(shape) * traits(dtype).bytes)};
  const std::size_t width = traits(dtype).bytes / (is_complex(dtype) ? 2 : 1);
  std::uint64_t kind = fill == Fill::kAnyBits ? 1 : 0;
  std::int64_t patch_left = 0;
  for (std::size_t at = 0; at < sample.bytes.size(); at += width) {
    if (fill == Fill::kPatchy && patch_left-- == 0) {
      kind = random() % 5;
      patch_left = between(random, 0, random() % 2 == 0 ? 40 : 3000);
    }
    const std::uint64_t bits = patch_bits(kind, width, random);
    std::memcpy(&sample.bytes[at], &bits, width);
  }
  return sample;
}

View random_view(DType dtype, const Shape& shape, const Shape& strides, Fill fill, Random& random) {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    (strides[dim] < 0 ? lowest : highest) += (shape[dim] - 1) * strides[dim];
  }
  return {dtype, shape, strides, random_sample(dtype, {highest - lowest + 1}, fill, random).bytes, -lowest};
}

Sample read_view(const View& view) {
  const std::size_t width = traits(view.dtype).bytes;
  const std::int64_t count = element_count(view.shape);
  Sample sample{view.dtype, view.shape, std::vector<std::byte>(count * width)};
  for (std::int64_t position = 0; position < count; ++position) {
    std::int64_t offset = view.origin;
    std::int64_t rest = position;
    for (std::size_t dim = view.shape.size(); dim-- > 0; rest /= view.shape[dim]) {
      offset += rest % view.shape[dim] * view.strides[dim];
    }
    std::memcpy(&sample.bytes[position * width], &view.storage[offset * width], width);
  }
  return sample;
}

Digest digest_of(const Sample& sample, ParallelFor parallel_for) {
  return compute_digest({sample.bytes.data(), sample.dtype, sample.shape, dense_strides(sample.shape)}, parallel_for);
}

void on_every_target(const std::function<void()>& check) {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const std::int64_t target : targets) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace opscope::testing
