#include "record/geometry.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace opscope {
namespace {

struct Sample {
  Footprint footprint;
  std::vector<std::int64_t> addresses;  // of its elements, in order
};

Sample random_sample(GeometryTable& table, std::mt19937& random) {
  const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
  constexpr std::int64_t kStrides[] = {0, 1, 1, 2, 3, 4, 4, 8, 12};
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> addresses{below(5)};
  const std::int64_t first_byte = 4 * addresses.front();
  for (auto dimensions = 1 + below(3); dimensions > 0; --dimensions) {
    shape.push_back(1 + below(4));
    strides.push_back(kStrides[below(std::size(kStrides))]);
    std::vector<std::int64_t> longer;
    for (const std::int64_t address : addresses) {
      for (std::int64_t i = 0; i < shape.back(); ++i) longer.push_back(address + i * strides.back());
    }
    addresses = longer;
  }
  const Geometry& geometry = table.intern({.shape = shape.data(),
                                           .strides = strides.data(),
                                           .rank = static_cast<std::uint32_t>(shape.size()),
                                           .dtype = DType::kFloat32});
  return {{&geometry, first_byte}, addresses};
}

TEST(Geometry, NeverLosesAnEdgeOrLendsAWrongDigest) {
  GeometryTable table;
  std::mt19937 random(1);
  int interleaved = 0;
  int reshaped = 0;
  for (int trial = 0; trial < 50'000; ++trial) {
    const Sample a = random_sample(table, random);
    const Sample b = random_sample(table, random);
    const std::set in_a(a.addresses.begin(), a.addresses.end());
    const std::set in_b(b.addresses.begin(), b.addresses.end());
    const auto shared =
        static_cast<std::size_t>(std::ranges::count_if(in_b, [&](auto at) { return in_a.contains(at); }));
    ASSERT_TRUE(shared == 0 || may_overlap(a.footprint, b.footprint));
    ASSERT_TRUE(shared == in_b.size() || !covers(a.footprint, b.footprint));
    interleaved +=
        !may_overlap(a.footprint, b.footprint) && *in_a.begin() < *in_b.begin() && *in_b.begin() < *in_a.rbegin();
    if (a.footprint.first_byte != b.footprint.first_byte) continue;
    ASSERT_TRUE(a.footprint.geometry->elements != b.footprint.geometry->elements || in_a == in_b);
    if (a.footprint.geometry->sequence != b.footprint.geometry->sequence) continue;
    ASSERT_EQ(a.addresses, b.addresses);
    reshaped += a.footprint.geometry != b.footprint.geometry;
  }
  EXPECT_GT(interleaved, 100);
  EXPECT_GT(reshaped, 100);
}

}  // namespace
}  // namespace opscope
