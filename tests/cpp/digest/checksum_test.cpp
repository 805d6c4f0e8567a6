#include <gtest/gtest.h>

#include <algorithm>
#include <unordered_set>

#include "samples.h"

namespace opscope::testing {
namespace {

// Every variant must differ from the original and from every other variant.
class Checksums {
 public:
  explicit Checksums(const Sample& original) { add(original); }

  void add(const Sample& variant) { repeats_ += seen_.insert(digest_of(variant).checksum).second ? 0 : 1; }
  int repeats() const { return repeats_; }

 private:
  std::unordered_set<std::uint64_t> seen_;
  int repeats_ = 0;
};

constexpr DType kOneOfEachWidth[] = {DType::kFloat8E4M3, DType::kBFloat16, DType::kFloat32, DType::kFloat64};

TEST(DigestChecksum, CatchesEveryChangedBit) {
  Random random(1);
  for (const DType dtype : every_dtype()) {
    Sample sample = random_sample(dtype, {75}, Fill::kAnyBits, random);
    Checksums checksums(sample);
    for (std::byte& byte : sample.bytes) {
      for (int bit = 0; bit < 8; ++bit) {
        byte ^= std::byte{1} << bit;
        checksums.add(sample);
        byte ^= std::byte{1} << bit;
      }
    }
    EXPECT_EQ(checksums.repeats(), 0) << traits(dtype).name;
  }
}

TEST(DigestChecksum, CatchesEveryPairOfSignFlips) {
  Random random(2);
  for (const DType dtype : kOneOfEachWidth) {
    Sample sample = random_sample(dtype, {160}, Fill::kAnyBits, random);
    const auto flip = [&](std::size_t i) { sample.bytes[(i + 1) * traits(dtype).bytes - 1] ^= std::byte{0x80}; };
    const std::uint64_t original = digest_of(sample).checksum;
    for (std::size_t i = 0; i < 160; ++i) {
      flip(i);
      for (std::size_t j = 0; j < i; ++j) {
        flip(j);
        ASSERT_NE(digest_of(sample).checksum, original) << traits(dtype).name << " " << i << " " << j;
        flip(j);
      }
      flip(i);
    }
  }
}

TEST(DigestChecksum, CatchesEverySwap) {
  for (const DType dtype : kOneOfEachWidth) {
    // The elements differ in their top bytes alone, which a product is likeliest to lose.
    const std::size_t width = traits(dtype).bytes;
    Sample sample{dtype, {160}, std::vector<std::byte>(160 * width)};
    const auto top = [&](std::size_t i) -> std::byte& { return sample.bytes[(i + 1) * width - 1]; };
    for (std::size_t i = 0; i < 160; ++i) top(i) = static_cast<std::byte>(i);
    const std::uint64_t original = digest_of(sample).checksum;
    for (std::size_t i = 0; i < 160; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        std::swap(top(i), top(j));
        ASSERT_NE(digest_of(sample).checksum, original) << traits(dtype).name << " " << i << " " << j;
        std::swap(top(i), top(j));
      }
    }
  }
}

TEST(DigestChecksum, TellsEveryPlaceOfASignBitApart) {
  const float negative_zero = -0.0F;
  const Shape one = {1};
  const Shape global_shape = {std::int64_t{1} << 34};
  std::unordered_set<std::uint64_t> seen = {0};
  for (std::int64_t i = 0; i < 4096; ++i) {
    for (const std::int64_t index : {i, (i + 1) << 12, ((i + 1) << 22) - 1}) {
      const Digest digest = compute_digest({&negative_zero, DType::kFloat32, one, one, global_shape, Shape{index}});
      ASSERT_TRUE(seen.insert(digest.checksum).second) << index;
    }
  }
}

TEST(DigestChecksum, CatchesRotationsOfAPeriodicTensor) {
  std::vector<float> values(4096);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 256);
  Checksums checksums(sample_of(DType::kFloat32, values));
  for (int step = 1; step < 256; ++step) {
    std::ranges::rotate(values, values.begin() + 1);
    checksums.add(sample_of(DType::kFloat32, values));
  }
  EXPECT_EQ(checksums.repeats(), 0);
}

}  // namespace
}  // namespace opscope::testing
