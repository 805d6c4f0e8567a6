#include "reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace opscope::testing {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

std::uint32_t key(std::uint64_t n) {
  auto x = static_cast<std::uint32_t>(2 * n + 1);
  x ^= x >> 16;
  x *= 0x85EBCA6BU;
  x ^= x >> 13;
  x *= 0xC2B2AE35U;
  return x ^ (x >> 16);
}

std::uint64_t weight(std::uint64_t n) {
  std::uint64_t x = (n + 1) * 0x9E3779B97F4A7C15U;
  x ^= x >> 30;
  x *= 0xBF58476D1CE4E5B9U;
  x ^= x >> 27;
  x *= 0x94D049BB133111EBU;
  return (x ^ (x >> 31)) | 1;
}

double small_float(std::uint64_t bits, int exponent_bits, int mantissa_bits, bool has_inf) {
  const int mantissa = static_cast<int>(bits) & ((1 << mantissa_bits) - 1);
  const int exponent = static_cast<int>(bits >> mantissa_bits) & ((1 << exponent_bits) - 1);
  const double sign = bits >> (exponent_bits + mantissa_bits) == 0 ? 1 : -1;
  if (exponent == (1 << exponent_bits) - 1) {
    if (has_inf) return mantissa == 0 ? sign * kInf : kNaN;
    if (mantissa == (1 << mantissa_bits) - 1) return kNaN;
  }
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int significand = exponent == 0 ? mantissa : mantissa + (1 << mantissa_bits);
  return sign * std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits);
}

double value_of(DType dtype, std::uint64_t bits) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kComplex128: return std::bit_cast<double>(bits);
    case DType::kFloat32:
    case DType::kComplex64: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::kFloat16:
    case DType::kComplex32: return small_float(bits, 5, 10, true);
    case DType::kBFloat16: return small_float(bits, 8, 7, true);
    case DType::kFloat8E4M3: return small_float(bits, 4, 3, false);
    case DType::kFloat8E5M2: return small_float(bits, 5, 2, true);
    case DType::kInt64: return static_cast<double>(static_cast<std::int64_t>(bits));
    case DType::kInt32: return static_cast<std::int32_t>(bits);
    case DType::kInt16: return static_cast<std::int16_t>(bits);
    case DType::kInt8: return static_cast<std::int8_t>(bits);
    case DType::kBool: return bits == 0 ? 0 : 1;
    default: return static_cast<double>(bits);
  }
}

std::uint64_t checksum_of(const std::vector<std::byte>& bytes) {
  std::uint64_t checksum = 0;
  for (std::size_t at = 0; at < bytes.size(); at += 4) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min<std::size_t>(4, bytes.size() - at));
    checksum += word * key(at / 64) * weight(at / 4 % 16);
  }
  return checksum;
}

}  // namespace

Reference reference_of(const Sample& sample) {
  const std::size_t width = traits(sample.dtype).bytes / (is_complex(sample.dtype) ? 2 : 1);
  Reference reference;
  Digest& exact = reference.exact;
  exact.checksum = checksum_of(sample.bytes);
  for (std::size_t index = 0; index < sample.bytes.size() / width; ++index) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &sample.bytes[index * width], width);
    const double x = value_of(sample.dtype, bits);
    ++exact.count;
    exact.nan += std::isnan(x) ? 1 : 0;
    exact.pos_inf += x == kInf ? 1 : 0;
    exact.neg_inf += x == -kInf ? 1 : 0;
    exact.zero += x == 0 ? 1 : 0;
    if (!std::isfinite(x)) continue;

    exact.min = exact.finite() == 1 ? x : std::min(exact.min, x);
    exact.max = exact.finite() == 1 ? x : std::max(exact.max, x);
    reference.sum += x;
    reference.squares += static_cast<long double>(x) * x;
    const std::uint32_t signs = key(index / 32);
    const std::size_t bucket = (index % 32) ^ ((signs * 0x9E3779B1U) >> 27);
    reference.sketch[bucket] += (signs >> bucket) % 2 == 1 ? -x : x;
  }
  return reference;
}

void expect_matches(const Digest& digest, const Reference& reference) {
  const Digest& exact = reference.exact;
  EXPECT_EQ(digest.count, exact.count);
  EXPECT_EQ(digest.nan, exact.nan);
  EXPECT_EQ(digest.pos_inf, exact.pos_inf);
  EXPECT_EQ(digest.neg_inf, exact.neg_inf);
  EXPECT_EQ(digest.zero, exact.zero);
  EXPECT_EQ(digest.min, exact.min);
  EXPECT_EQ(digest.max, exact.max);
  EXPECT_EQ(digest.checksum, exact.checksum);

  constexpr long double kRounding = 5e-7L;
  const long double finite = std::max<std::uint64_t>(exact.finite(), 1);
  const long double rms = std::sqrt(reference.squares / finite);
  const long double tolerance = kRounding * rms + std::numeric_limits<double>::denorm_min();
  EXPECT_LE(std::abs(digest.rms - rms), tolerance);
  EXPECT_LE(std::abs(digest.mean - reference.sum / finite), tolerance);

  long double error = 0;
  for (std::size_t bucket = 0; bucket < kSketchSize; ++bucket) {
    const long double sum = std::ldexp(static_cast<long double>(digest.sketch[bucket]), digest.sketch_exponent);
    error = std::hypot(error, sum - reference.sketch[bucket]);
  }
  EXPECT_LE(error, kRounding * std::sqrt(reference.squares));
}

}  // namespace opscope::testing
