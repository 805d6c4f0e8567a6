#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "samples.h"

namespace opscope::testing {
namespace {

using Error = std::function<void(std::vector<float>& values, std::int64_t width, Random& random)>;

// An ideal sketch of 32 sums is within 0.7 to 1.3 in 98.4% of trials; over 2,000 trials that varies by 0.3%.
void expect_good_estimates(const Error& fill_error, std::int64_t fixed_width = 0) {
  constexpr int kTrials = 2000;
  Random random(fixed_width);
  int good = 0;
  double mean_square = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::int64_t any_width = trial % 2 == 0 ? 1 << between(random, 4, 7) : between(random, 16, 128);
    const std::int64_t width = fixed_width == 0 ? any_width : fixed_width;
    const Shape shape = {between(random, 32, 64), width};
    std::vector<float> error(element_count(shape));
    fill_error(error, width, random);

    // The pattern is fixed, so trials differ by where in a larger tensor the error lies.
    const Shape global_shape = {1 << 20, width};
    const Shape offset = {between(random, 0, 1 << 19), 0};
    const Digest digest = compute_digest({error.data(), DType::kFloat32, shape, Shape{width, 1}, global_shape, offset});
    const auto ratio = static_cast<double>(sketch_distance(digest, Digest{}) / digest.l2());
    good += ratio >= 0.7 && ratio <= 1.3 ? 1 : 0;
    mean_square += ratio * ratio / kTrials;
  }
  EXPECT_GE(good, 0.975 * kTrials);
  EXPECT_NEAR(mean_square, 1, 0.02);
}

std::vector<float> normal_values(std::size_t count, Random& random) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

TEST(DigestSketch, EstimatesDenseErrors) {
  expect_good_estimates([](std::vector<float>& values, std::int64_t, Random& random) {
    for (float& value : values) value = static_cast<float>(between(random, -1000, 1000));
  });
}

TEST(DigestSketch, EstimatesConstantOffsets) {
  expect_good_estimates([](std::vector<float>& values, std::int64_t, Random&) { std::ranges::fill(values, 1); });
}

TEST(DigestSketch, EstimatesErrorsInOneColumn) {
  for (const std::int64_t fixed_width : {0, 2, 31, 32, 64, 256, 1024}) {
    SCOPED_TRACE(fixed_width);
    const auto column = [](std::vector<float>& values, std::int64_t width, Random& random) {
      for (std::size_t i = random() % width; i < values.size(); i += width) values[i] = 1;
    };
    expect_good_estimates(column, fixed_width);
  }
}

TEST(DigestSketch, EstimatesErrorsInOneColumnOfAVeryWideTensor) {
  constexpr int kTrials = 100;
  const float one = 1;
  Random random(1);
  int good = 0;
  for (int log_width = 11; log_width <= 30; ++log_width) {
    const Shape global_shape = {48, std::int64_t{1} << log_width};
    for (int trial = 0; trial < kTrials; ++trial) {
      const Shape offset = {0, between(random, 0, global_shape[1] - 1)};
      const Digest digest = compute_digest({&one, DType::kFloat32, Shape{48, 1}, Shape{0, 0}, global_shape, offset});
      good += std::abs(sketch_distance(digest, Digest{}) / digest.l2() - 1) <= 0.3 ? 1 : 0;
    }
  }
  EXPECT_GE(good, 0.975 * 20 * kTrials);
}

TEST(DigestSketch, EstimatesErrorsInOneRow) {
  expect_good_estimates([](std::vector<float>& values, std::int64_t width, Random& random) {
    std::fill_n(values.begin() + between(random, 0, 31) * width, width, 1);
  });
}

TEST(DigestSketch, EstimatesPeriodicErrors) {
  expect_good_estimates([](std::vector<float>& values, std::int64_t, Random& random) {
    const std::size_t half_period = 1 << between(random, 0, 8);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = i / half_period % 2 == 0 ? 1 : -1;
  });
  expect_good_estimates([](std::vector<float>& values, std::int64_t width, Random&) {
    const float step = 2 * std::numbers::pi_v<float> / static_cast<float>(width);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(step * static_cast<float>(i % width));
  });
}

TEST(DigestSketch, TellsOnePartInAMillionFromRounding) {
  Random random(2);
  std::vector<float> values = normal_values(1 << 20, random);
  for (float& value : values) value += 1;
  std::vector<float> changed = values;
  for (float& value : changed) value *= random() % 2 == 0 ? 1 + 1e-6F : 1 - 1e-6F;
  std::vector<double> difference(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) difference[i] = static_cast<double>(changed[i]) - values[i];

  on_every_target([&] {
    const Digest original = digest_of(sample_of(DType::kFloat32, values));
    const long double measured = sketch_distance(original, digest_of(sample_of(DType::kFloat32, changed)));
    const long double unrounded = sketch_distance(digest_of(sample_of(DType::kFloat64, difference)), Digest{});
    EXPECT_NEAR(static_cast<double>(measured / unrounded), 1, 0.1);
    const Digest in_double = digest_of(sample_of(DType::kFloat64, std::vector<double>(values.begin(), values.end())));
    EXPECT_LT(sketch_distance(original, in_double), 2e-7 * original.l2());
    EXPECT_NEAR(original.rms / in_double.rms, 1, 2e-8);
  });
}

TEST(DigestSketch, DoesNotDependOnTheType) {
  std::vector<std::int8_t> values(5000);
  Random random(3);
  for (std::int8_t& value : values) value = static_cast<std::int8_t>(random());
  const Digest expected = digest_of(sample_of(DType::kInt8, values));
  const std::vector<float> floats(values.begin(), values.end());
  const std::vector<std::int64_t> longs(values.begin(), values.end());
  for (const Sample& sample :
       {sample_of(DType::kFloat32, floats), sample_of(DType::kComplex64, floats), sample_of(DType::kInt64, longs)}) {
    EXPECT_EQ(sketch_distance(digest_of(sample), expected), 0) << traits(sample.dtype).name;
  }
}

TEST(DigestSketch, DistanceSpansTheWholeRange) {
  using Limits = std::numeric_limits<double>;
  const auto scalar = [](double value) { return digest_of(sample_of(DType::kFloat64, std::vector{value})); };
  EXPECT_EQ(sketch_distance(scalar(3), scalar(1024)), 1021);
  EXPECT_EQ(sketch_distance(scalar(0x1p1023), scalar(-0x1p1023)), 0x1p1024L);
  EXPECT_EQ(sketch_distance(scalar(Limits::denorm_min()), scalar(0)), Limits::denorm_min());
}

}  // namespace
}  // namespace opscope::testing
