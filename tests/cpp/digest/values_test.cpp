#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "reference.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace opscope::testing {
namespace {

void check(const Sample& sample) {
  SCOPED_TRACE(::testing::Message() << traits(sample.dtype).name << " " << ::testing::PrintToString(sample.shape));
  const Reference reference = reference_of(sample);
  on_every_target([&] { expect_matches(digest_of(sample), reference); });
}

template <typename T>
void check_every_scale(DType dtype, int step) {
  using Limits = std::numeric_limits<T>;
  Random random(2);
  std::uniform_real_distribution<T> uniform(-0.5, 0.99);
  for (int exponent = Limits::max_exponent; exponent > Limits::min_exponent - Limits::digits; exponent -= step) {
    SCOPED_TRACE(exponent);
    std::vector<T> values(2100);
    for (T& value : values) value = std::ldexp(uniform(random), exponent);
    check(sample_of(dtype, values));
  }
}

template <typename T>
void check_constants(DType dtype) {
  using Limits = std::numeric_limits<T>;
  for (const T value : {Limits::max(), Limits::lowest(), Limits::min(), Limits::denorm_min(), T(0.1), T(-1e-30)}) {
    const Sample sample = sample_of(dtype, std::vector<T>(300'001, value));
    const Reference reference = reference_of(sample);
    on_every_target([&] {
      const Digest digest = digest_of(sample);
      expect_matches(digest, reference);
      EXPECT_EQ(digest.mean, value);
      EXPECT_EQ(digest.rms, std::abs(value));
      EXPECT_NEAR(static_cast<double>(digest.l2() / std::sqrt(reference.squares)), 1, 1e-12);
    });
  }
}

TEST(DigestValues, MatchTheReferenceForEveryTypeAndLength) {
  Random random(1);
  for (const DType dtype : every_dtype()) {
    for (const Fill fill : {Fill::kModerate, Fill::kAnyBits, Fill::kPatchy}) {
      for (const std::int64_t count : {1, 2, 3, 15, 16, 31, 32, 33, 64, 100, 1023, 1024, 1025, 4096, 11'009}) {
        check(random_sample(dtype, {count}, fill, random));
      }
    }
  }
}

TEST(DigestValues, EveryEightBitPatternIsRead) {
  for (const DType dtype : {DType::kFloat8E4M3, DType::kFloat8E5M2, DType::kInt8, DType::kUInt8, DType::kBool}) {
    for (int bits = 0; bits < 256; ++bits) {
      for (const std::size_t count : {1, 64}) check(sample_of(dtype, std::vector<std::uint8_t>(count, bits)));
    }
  }
}

TEST(DigestValues, EverySixteenBitPatternIsRead) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kInt16, DType::kUInt16}) {
    // Each of 32 neighbours has a bucket to itself, so one misread number would show in the sketch.
    std::vector<std::uint16_t> patterns(kSketchSize);
    for (int first = 0; first < 65'536; first += kSketchSize) {
      std::iota(patterns.begin(), patterns.end(), first);
      check(sample_of(dtype, patterns));
    }
  }
}

TEST(DigestValues, NoScaleOverflowsOrUnderflows) {
  check_every_scale<float>(DType::kFloat32, 1);
  check_every_scale<double>(DType::kFloat64, 7);
}

TEST(DigestValues, ConstantsAreExactUpToTheLimits) {
  check_constants<float>(DType::kFloat32);
  check_constants<double>(DType::kFloat64);
}

TEST(DigestValues, ScaleMayChangeFromBlockToBlock) {
  Random random(3);
  std::normal_distribution<double> normal;
  for (int trial = 0; trial < 100; ++trial) {
    const std::int64_t centre = between(random, -1000, 950);
    std::vector<double> values;
    for (int stretch = 0; stretch < 5; ++stretch) {
      const auto exponent =
          static_cast<int>(trial % 2 == 0 ? centre + between(random, 0, 8) : between(random, -60, 60));
      for (std::int64_t i = between(random, 1, 2000); i > 0; --i)
        values.push_back(std::ldexp(normal(random), exponent));
    }
    check(sample_of(DType::kFloat64, values));
  }
}

TEST(DigestValues, MasksAreCountedAndLeftOutOfTheSums) {
  using Limits = std::numeric_limits<float>;
  Random random(4);
  std::normal_distribution<float> normal;
  for (const float masked : {-Limits::infinity(), Limits::infinity(), Limits::quiet_NaN(), Limits::lowest(), -0.0F}) {
    for (const float scale : {0.0F, 1e-30F, 1.0F}) {
      std::vector<float> values(10'000);
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 100 > i / 50 ? masked : scale * normal(random);
      check(sample_of(DType::kFloat32, values));
    }
    check(sample_of(DType::kFloat32, std::vector<float>(3000, masked)));
  }
}

TEST(DigestValues, OneOddNumberIsFoundAnywhere) {
  using Limits = std::numeric_limits<float>;
  for (const float odd : {Limits::quiet_NaN(), Limits::signaling_NaN(), -Limits::infinity(), Limits::denorm_min()}) {
    for (const float background : {0.0F, 1.0F}) {
      for (std::size_t at = 0; at < 100; ++at) {
        std::vector<float> values(100, background);
        values[at] = odd;
        check(sample_of(DType::kFloat32, values));
      }
    }
  }
}

TEST(DigestValues, ZeroExtremesArePositive) {
  for (const std::size_t count : {1, 5, 64}) {
    on_every_target([&] {
      std::vector<float> values(count, -0.0F);
      EXPECT_FALSE(std::signbit(digest_of(sample_of(DType::kFloat32, values)).max));
      values.push_back(1);
      EXPECT_FALSE(std::signbit(digest_of(sample_of(DType::kFloat32, values)).min));
    });
  }
}

#if defined(__x86_64__)
TEST(DigestValues, FlushToZeroIsLeftAloneAndChangesNoCount) {
  constexpr unsigned kFlushSubnormals = 0x8040;
  constexpr unsigned kControlBits = 0xFFC0;
  Random random(5);
  const Sample sample = random_sample(DType::kFloat32, {50'001}, Fill::kPatchy, random);
  const Digest expected = reference_of(sample).exact;
  const unsigned usual = _mm_getcsr();
  on_every_target([&] {
    for (const unsigned mode : {usual, usual | kFlushSubnormals}) {
      _mm_setcsr(mode);
      const Digest digest = digest_of(sample);
      const unsigned after = _mm_getcsr();
      _mm_setcsr(usual);
      EXPECT_EQ(after & kControlBits, mode & kControlBits);
      EXPECT_EQ(digest.zero, expected.zero);
      EXPECT_EQ(digest.nan, expected.nan);
      EXPECT_EQ(digest.checksum, expected.checksum);
    }
  });
}
#endif

}  // namespace
}  // namespace opscope::testing
