// Traces store sketches and checksums, so these values must hold in every release. They were computed from
// docs/digest.md in arbitrary-precision integers.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "samples.h"

namespace opscope::testing {
namespace {

using Sums = std::array<float, kSketchSize>;

// Small integers, whose sums are exact in every type.
template <typename T>
std::vector<T> golden_values() {
  std::vector<T> values(2500);
  for (int i = 0; i < 2500; ++i) values[i] = static_cast<T>(i * 37 % 101 - 50);
  return values;
}

Sums sums_of(const Digest& digest) {
  Sums sums = digest.sketch;
  for (float& sum : sums) sum = std::ldexp(sum, digest.sketch_exponent);
  return sums;
}

TEST(DigestGolden, TheExampleInTheDocs) {
  Sums expected{};
  expected[27] = 0.5;
  expected[26] = 1;
  expected[25] = 1.5;
  on_every_target([&] {
    const Digest digest = digest_of(sample_of(DType::kFloat32, std::vector<float>{1, 2, 3}));
    EXPECT_EQ(digest.checksum, 0x1044DB7611C00000);
    EXPECT_EQ(digest.sketch_exponent, 1);
    EXPECT_EQ(digest.sketch, expected);
  });
}

TEST(DigestGolden, WholeTensors) {
  const Sums expected = {-103, -129, -389, -103, 304,  64,  38,   -245, 30,   102, -67, -146, -120, -132, 255, -648,
                         -8,   316,  279,  0,    -193, -65, -262, 341,  -232, 160, 234, -383, 221,  193,  -38, 123};
  const std::pair<Sample, std::uint64_t> checksums[] = {
      {sample_of(DType::kFloat32, golden_values<float>()), 0xFA5B8DD40BA80000},
      {sample_of(DType::kComplex64, golden_values<float>()), 0xFA5B8DD40BA80000},
      {sample_of(DType::kFloat64, golden_values<double>()), 0x09DBF3210AB30000},
      {sample_of(DType::kInt8, golden_values<std::int8_t>()), 0x30577FEE71B8E7A1}};
  on_every_target([&] {
    for (const auto& [sample, checksum] : checksums) {
      SCOPED_TRACE(traits(sample.dtype).name);
      EXPECT_EQ(digest_of(sample).checksum, checksum);
      EXPECT_EQ(sums_of(digest_of(sample)), expected);
    }
  });
}

TEST(DigestGolden, AShardBeyondThirtyTwoBits) {
  const Sums expected = {98,   -127, 361,  217, 56,  -154, 57,  -4, -84, 138, 170,  103, -242, -13, -29, 302,
                         -347, 111,  -303, 200, 206, 45,   492, -7, 294, 342, -407, 382, -166, 116, 548, -142};
  const std::vector<float> values = golden_values<float>();
  const Shape global_shape = {std::int64_t{1} << 37};
  const Shape offset = {(std::int64_t{1} << 36) + (std::int64_t{1} << 33) + 5};
  on_every_target([&] {
    const Digest digest = compute_digest({values.data(), DType::kFloat32, Shape{2500}, Shape{1}, global_shape, offset});
    EXPECT_EQ(digest.checksum, 0x445408587E80000);
    EXPECT_EQ(sums_of(digest), expected);
  });
}

}  // namespace
}  // namespace opscope::testing
