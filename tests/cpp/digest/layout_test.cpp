#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "reference.h"

namespace opscope::testing {
namespace {

using ::testing::PrintToString;

template <std::size_t kThreads>
void on_threads(std::size_t count, void (*task)(void*, std::size_t), void* context) {
  std::atomic<std::size_t> started = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t i = started++; i < count; i = started++) task(context, count - 1 - i);
    });
  }
}

Shape random_shape(Random& random) {
  Shape shape(between(random, 0, 5));
  std::int64_t room = 12'000;
  for (std::int64_t& size : shape) {
    size = std::min(room, random() % 3 == 0 ? std::int64_t{1} << between(random, 0, 7) : between(random, 1, 40));
    room /= size;
  }
  std::ranges::shuffle(shape, random);
  return shape;
}

// Permuted, and here and there sliced, reversed, broadcast or overlapping.
Shape random_strides(const Shape& shape, Random& random) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random() % 3 != 0) std::ranges::shuffle(order, random);
  Shape strides(shape.size());
  std::int64_t next = 1;
  for (const std::size_t dim : order) {
    switch (random() % 12) {
      case 0: strides[dim] = 0; break;
      case 1: strides[dim] = -next; break;
      case 2: strides[dim] = between(random, -3, 3); break;
      case 3: strides[dim] = next *= 2; break;
      case 4: strides[dim] = next += 3; break;
      default: strides[dim] = next;
    }
    next *= shape[dim];
  }
  return strides;
}

std::string describe(const View& view) {
  return std::string(traits(view.dtype).name) + PrintToString(view.shape) + PrintToString(view.strides);
}

void expect_same_as_dense(const View& view) {
  SCOPED_TRACE(describe(view));
  const Sample dense = read_view(view);
  on_every_target([&] { EXPECT_EQ(compute_digest(view.tensor()), digest_of(dense)); });
}

// Cuts a box of the tensor in two, `cuts` times over, and merges the digests of the pieces.
Digest digest_in_shards(const View& whole, const Shape& offset, const Shape& shape, int cuts, Random& random) {
  if (cuts == 0 || shape.empty()) {
    StridedTensor shard = whole.tensor();
    if (element_count(shape) > 0) {
      const std::int64_t start = std::inner_product(offset.begin(), offset.end(), whole.strides.begin(), whole.origin);
      shard.data = &whole.storage[start * traits(whole.dtype).bytes];
    }
    shard.shape = shape;
    shard.global_shape = whole.shape;
    shard.global_offset = offset;
    return compute_digest(shard);
  }
  const std::size_t dim = random() % shape.size();
  Shape low_shape = shape;
  Shape high_shape = shape;
  Shape high_offset = offset;
  low_shape[dim] = between(random, 0, shape[dim]);
  high_shape[dim] -= low_shape[dim];
  high_offset[dim] += low_shape[dim];
  const Digest low = digest_in_shards(whole, offset, low_shape, cuts - 1, random);
  return merge_shards(low, digest_in_shards(whole, high_offset, high_shape, cuts - 1, random));
}

TEST(DigestLayout, StridesChangeNoBit) {
  Random random(1);
  for (const DType dtype : every_dtype()) {
    for (int trial = 0; trial < 60; ++trial) {
      const Shape shape = random_shape(random);
      const Fill fill = trial % 2 == 0 ? Fill::kModerate : Fill::kPatchy;
      expect_same_as_dense(random_view(dtype, shape, random_strides(shape, random), fill, random));
    }
  }
}

TEST(DigestLayout, HeadsAndTransposesChangeNoBit) {
  Random random(2);
  const std::pair<Shape, Shape> layouts[] = {{{2, 4, 32, 16}, {2048, 16, 64, 1}},
                                             {{2, 4, 32, 8}, {2048, 16, 64, 1}},
                                             {{64, 172}, {1, 64}},
                                             {{172, 64}, {1, 172}},
                                             {{3, 17, 33}, {600, 1, 18}},
                                             {{3, 5000}, {5001, 1}},
                                             {{70, 1100}, {1, 70}},
                                             {Shape(13, 2), Shape(13, 3)},
                                             {Shape(100, 1), Shape(100, 7)}};
  for (const DType dtype : {DType::kInt8, DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex128}) {
    for (const auto& [shape, strides] : layouts) {
      expect_same_as_dense(random_view(dtype, shape, strides, Fill::kModerate, random));
    }
  }
}

TEST(DigestLayout, AlignmentChangesNoBit) {
  Random random(3);
  for (const DType dtype : every_dtype()) {
    const Sample sample = random_sample(dtype, {1100}, Fill::kModerate, random);
    for (std::int64_t origin = 1; origin < 8; ++origin) {
      View view{
          dtype, sample.shape, {1}, std::vector<std::byte>(origin * traits(dtype).bytes + sample.bytes.size()), origin};
      std::ranges::copy_backward(sample.bytes, view.storage.end());
      expect_same_as_dense(view);
    }
  }
}

TEST(DigestLayout, ThreadsChangeNoBit) {
  Random random(4);
  const View views[] = {random_view(DType::kFloat32, {900'001}, {1}, Fill::kModerate, random),
                        random_view(DType::kBFloat16, {801, 1001}, {1, 801}, Fill::kPatchy, random),
                        random_view(DType::kComplex64, {3, 200'003}, {0, -1}, Fill::kModerate, random)};
  for (const View& view : views) {
    SCOPED_TRACE(describe(view));
    const Sample dense = read_view(view);
    const Reference reference = reference_of(dense);
    on_every_target([&] {
      const Digest expected = digest_of(dense);
      expect_matches(expected, reference);
      EXPECT_EQ(compute_digest(view.tensor(), on_threads<1>), expected);
      EXPECT_EQ(compute_digest(view.tensor(), on_threads<3>), expected);
    });
  }
}

TEST(DigestLayout, ShardsMergeIntoTheWhole) {
  Random random(5);
  for (const DType dtype : every_dtype()) {
    for (int trial = 0; trial < 18; ++trial) {
      const Shape shape = random_shape(random);
      const Shape strides = trial % 2 == 0 ? dense_strides(shape) : random_strides(shape, random);
      const View view = random_view(dtype, shape, strides, static_cast<Fill>(trial % 3), random);
      SCOPED_TRACE(describe(view));
      const Reference reference = reference_of(read_view(view));
      on_every_target(
          [&] { expect_matches(digest_in_shards(view, Shape(shape.size()), shape, 3, random), reference); });
    }
  }
}

TEST(DigestLayout, AShardHasTheSameBitsWhateverItsStridesAndThreads) {
  Random random(6);
  const Shape global_shape = {1 << 20, 50'021};
  const Shape global_offset = {1'000'000, 77};
  const View view = random_view(DType::kFloat32, {37, 9001}, {1, 37}, Fill::kModerate, random);
  const Sample dense = read_view(view);
  const Shape strides = dense_strides(dense.shape);
  on_every_target([&] {
    EXPECT_EQ(compute_digest({dense.bytes.data(), view.dtype, view.shape, strides, global_shape, global_offset}),
              compute_digest({view.storage.data(), view.dtype, view.shape, view.strides, global_shape, global_offset},
                             on_threads<2>));
  });
}

TEST(DigestLayout, EmptyAndOpaqueTensorsAreNotRead) {
  EXPECT_EQ(compute_digest({nullptr, DType::kFloat32, Shape{3, 0, 2}, Shape{0, 2, 1}}), Digest{});
  EXPECT_EQ(compute_digest({nullptr, DType::kOther, Shape{3}, Shape{1}}), Digest{});
}

TEST(DigestLayout, ImpossibleDescriptionsAreRefused) {
  const float data[4] = {};
  const auto digest = [&](const Shape& shape, const Shape& strides, const Shape& global, const Shape& offset) {
    return compute_digest({data, DType::kFloat32, shape, strides, global, offset});
  };
  EXPECT_THROW(digest({4}, {}, {}, {}), std::invalid_argument);
  EXPECT_THROW(digest({-4}, {1}, {}, {}), std::invalid_argument);
  EXPECT_THROW(digest(Shape(70, 2), Shape(70, 0), {}, {}), std::invalid_argument);
  EXPECT_THROW(digest({4}, {1}, {8}, {}), std::invalid_argument);
  EXPECT_THROW(digest({4}, {1}, {8}, {5}), std::invalid_argument);
  EXPECT_THROW(digest({4}, {1}, {8}, {-1}), std::invalid_argument);
  EXPECT_EQ(digest({4}, {1}, {8}, {4}).zero, 4);
}

}  // namespace
}  // namespace opscope::testing
