// The CUDA kernels' own source, held against the reference on the host.
#include <cmath>
#include <numeric>

#include "on_mock_gpu.h"

namespace opscope::testing {
namespace {

using device::Walk;

class CudaKernel : public OnMockGpu {
 protected:
  // The same storage through each fast walk. It holds whole rows of 256 numbers, and at least 64 of them.
  void expect_right_on_each_walk(const Sample& sample) {
    const std::int64_t count = sample.shape[0];
    expect_right({sample.dtype, {count}, {1}, sample.bytes}, Walk::kDense);
    expect_right({sample.dtype, {count}, {1}, sample.bytes}, Walk::kSkewed, 3);
    expect_right({sample.dtype, {count / 256, 251}, {256, 1}, sample.bytes}, Walk::kRows);
    expect_right({sample.dtype, {256, count / 256 - 1}, {1, 256}, sample.bytes}, Walk::kTransposed);
  }

  // Cuts the tensor in two along an axis, and returns the walk of the second part.
  Walk expect_shards_add_up(const View& whole, std::size_t axis, std::int64_t cut) {
    const auto* const data = static_cast<const std::byte*>(upload(whole).data);
    Digest merged;
    for (const auto& [first, end] : {std::pair<std::int64_t, std::int64_t>{0, cut}, {cut, whole.shape[axis]}}) {
      Shape own = whole.shape;
      Shape offset(own.size());
      own[axis] = end - first;
      offset[axis] = first;
      const auto skipped = static_cast<std::size_t>(first * whole.strides[axis]) * traits(whole.dtype).bytes;
      merged = merge_shards(merged, digest({data + skipped, whole.dtype, own, whole.strides, whole.shape, offset}));
    }
    expect_matches(merged, reference_of(read_view(whole)));
    return mock_gpu().launches.back().kernel.walk;
  }

  Random random_{1};
};

std::int64_t numbers_in(std::int64_t bytes, DType dtype) {
  return bytes / static_cast<std::int64_t>(traits(dtype).bytes);
}

TEST_F(CudaKernel, TheGeneralWalkTakesEveryTypeAndAnyStrides) {
  for (const DType dtype : every_dtype()) {
    // The squares of any other type fit a double.
    const Fill wild = traits(dtype).largest == kLargestFloat64 ? Fill::kModerate : Fill::kPatchy;
    expect_right(random_view(dtype, {between(random_, 5000, 6000)}, {is_complex(dtype) ? 1 : 2}, wild, random_),
                 dtype == DType::kComplex64 || dtype == DType::kComplex32 ? Walk::kDense : Walk::kGeneral);
    expect_right(random_view(dtype, {5, 3, 1, 37, 2, 2}, {1, 0, 9, 7, -4, 3}, Fill::kModerate, random_),
                 Walk::kGeneral);
  }
}

TEST_F(CudaKernel, DenseTensorsMayHaveAnyAlignmentAndLength) {
  for (const DType dtype : kFastTypes) {
    const std::int64_t tile = numbers_in(device::kTileBytes, dtype);
    for (std::int64_t skew = 0; skew < numbers_in(16, dtype); ++skew) {
      for (const std::int64_t length : {between(random_, 1, 40), tile + skew - 1}) {
        const View view = random_view(dtype, {length}, {1}, Fill::kModerate, random_);
        expect_right(view, skew == 0 ? Walk::kDense : Walk::kSkewed, skew);
      }
    }
    for (const Fill fill : {Fill::kModerate, Fill::kPatchy, Fill::kAnyBits}) {
      const View view = random_view(dtype, {between(random_, 5 * tile, 6 * tile)}, {1}, fill, random_);
      expect_right(view, Walk::kDense);
      expect_right(view, Walk::kSkewed, 1);
    }
    expect_right(random_view(dtype, {}, {}, Fill::kModerate, random_), Walk::kDense);
  }
}

TEST_F(CudaKernel, DenseRowsMayLieAnywhere) {
  for (const DType dtype : kFastTypes) {
    for (const Fill fill : {Fill::kModerate, Fill::kPatchy}) {
      // Heads of attention, a slice, rows in reverse, and a broadcast.
      expect_right(random_view(dtype, {3, 5, 70, 64}, {22400, 64, 320, 1}, fill, random_), Walk::kRows);
      expect_right(random_view(dtype, {150, 101}, {107, 1}, fill, random_), Walk::kRows, 1);
      expect_right(random_view(dtype, {3, 5000}, {-5001, 1}, fill, random_), Walk::kRows);
      expect_right(random_view(dtype, {7, 9, 19}, {19, 0, 1}, fill, random_), Walk::kRows, 2);
    }
  }
}

TEST_F(CudaKernel, TransposedAndChannelsLastTensorsGoThroughTiles) {
  for (const DType dtype : kFastTypes) {
    for (const Fill fill : {Fill::kModerate, Fill::kPatchy}) {
      expect_right(random_view(dtype, {260, 256}, {1, 260}, fill, random_), Walk::kTransposed);
      expect_right(random_view(dtype, {131, 383}, {1, 133}, fill, random_), Walk::kTransposed, 1);
      expect_right(random_view(dtype, {3, 70, 7, 7}, {3430, 1, 490, 70}, fill, random_), Walk::kTransposed);
      expect_right(random_view(dtype, {2, 40, 3, 50}, {9000, 1, 2400, -40}, fill, random_), Walk::kTransposed);
    }
  }
}

TEST_F(CudaKernel, RowsThatAreTooShortOrTooFewForATileTakeTheGeneralWalk) {
  expect_right(random_view(DType::kBFloat16, {64, 32, 3, 3}, {288, 1, 96, 32}, Fill::kModerate, random_),
               Walk::kGeneral);
  expect_right(random_view(DType::kBFloat16, {2, 3000}, {1, 2}, Fill::kModerate, random_), Walk::kGeneral);
  expect_right(random_view(DType::kBFloat16, {3000, 2}, {3, 1}, Fill::kModerate, random_), Walk::kGeneral);
}

TEST_F(CudaKernel, EachLoadOfAWarpUsesWholeSectors) {
  const std::vector<std::pair<Shape, Shape>> layouts{
      {{65536}, {1}}, {{8, 128, 64}, {64, 512, 1}}, {{256, 256}, {1, 256}}, {{4, 64, 16, 16}, {16384, 1, 1024, 64}}};
  for (const DType dtype : kFastTypes) {
    for (const auto& [shape, strides] : layouts) {
      const View view = random_view(dtype, shape, strides, Fill::kModerate, random_);
      const StridedTensor tensor = upload(view);
      digest(tensor);
      mock_gpu().counts_sectors = true;
      digest(tensor);
      mock_gpu().counts_sectors = false;
      // So nothing is read twice either, as it would be on the careful path.
      EXPECT_EQ(32 * std::exchange(mock_gpu().sectors, 0), view.storage.size());
    }
  }
}

TEST_F(CudaKernel, DecodesEveryNarrowFloat) {
  std::vector<std::uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const DType dtype : std::span(kFastTypes).subspan(1)) {
    const Sample sample = sample_of(dtype, patterns);
    expect_right_on_each_walk(sample);
    expect_right({dtype, sample.shape, {-1}, sample.bytes, sample.shape[0] - 1}, Walk::kGeneral);
  }
}

// Numbers of one sign show whether the zeros that pad a row are taken for an extreme.
TEST_F(CudaKernel, SumsInFloatNeitherOverflowNorUnderflow) {
  for (const float size : {1e37F, -3e38F, 1e19F, 0.1F, -0.1F, 1e-16F, 1e-25F, -1e-39F, 0.0F, -0.0F}) {
    SCOPED_TRACE(size);
    std::vector<float> numbers(1 << 14);
    std::ranges::generate(numbers, [&] { return size * (1 - static_cast<float>(random_() % 64) / 256); });
    expect_right_on_each_walk(sample_of(DType::kFloat32, numbers));
    std::vector<std::uint16_t> tops(numbers.size());
    std::ranges::transform(numbers, tops.begin(),
                           [](float number) { return std::bit_cast<std::uint32_t>(number) >> 16; });
    expect_right_on_each_walk(sample_of(DType::kBFloat16, tops));
  }
  expect_right_on_each_walk(sample_of(DType::kFloat32, std::vector(1 << 14, 0.1F)));
  expect_right_on_each_walk(sample_of(DType::kFloat32, std::vector(1 << 14, std::numeric_limits<float>::denorm_min())));
}

TEST_F(CudaKernel, OneOddNumberAmongOrdinaryOnesIsSeen) {
  for (const DType dtype : kFastTypes) {
    // The top byte of NaN or a huge number, of Inf in float8_e5m2 and float16, and of -0.
    for (const int top : {0x7F, 0xFF, 0x7C, 0xFC, 0x80}) {
      Sample sample = random_sample(dtype, {1 << 14}, Fill::kModerate, random_);
      const std::size_t bytes = traits(dtype).bytes;
      const auto odd = std::span(sample.bytes).subspan(between(random_, 0, (1 << 14) - 1) * bytes, bytes);
      std::ranges::fill(odd, std::byte{0});
      if (bytes > 1 && top % 16 == 15) odd[bytes - 2] = std::byte{0x80};
      odd.back() = static_cast<std::byte>(top);
      expect_right_on_each_walk(sample);
    }
  }
}

TEST_F(CudaKernel, ShardsAddUpToTheWhole) {
  const Shape shape{6, 45, 75};
  for (const DType dtype : {DType::kBFloat16, DType::kFloat8E4M3, DType::kComplex64, DType::kInt16}) {
    const auto fast = [&](Walk walk) { return dtype == DType::kInt16 ? Walk::kGeneral : walk; };
    const View whole = random_view(dtype, shape, dense_strides(shape), Fill::kModerate, random_);
    EXPECT_EQ(expect_shards_add_up(whole, 0, 1), fast(Walk::kDense));
    EXPECT_EQ(expect_shards_add_up(whole, 1, 1), fast(Walk::kRows));
    EXPECT_EQ(expect_shards_add_up(whole, 2, 1), fast(Walk::kRows));
  }
  const View turned = random_view(DType::kFloat16, {90, 300}, {1, 90}, Fill::kModerate, random_);
  EXPECT_EQ(expect_shards_add_up(turned, 0, 7), Walk::kTransposed);
  EXPECT_EQ(expect_shards_add_up(turned, 1, 33), Walk::kTransposed);
}

TEST_F(CudaKernel, AShardInMemoryOfItsOwnMayLieAtAnyIndex) {
  const Shape global{1 << 20, 1 << 21};
  for (const DType dtype : kFastTypes) {
    for (const auto& [shape, strides] :
         std::vector<std::pair<Shape, Shape>>{{{1, 40000}, {0, 1}}, {{70, 99}, {99, 1}}, {{70, 99}, {1, 70}}}) {
      const View view = random_view(dtype, shape, strides, Fill::kModerate, random_);
      const Shape offset{between(random_, 1 << 19, 1000000), between(random_, 0, 1 << 20)};
      const StridedTensor shard{upload(view).data, dtype, shape, strides, global, offset};
      const Digest found = digest(shard);
      const Digest expected = compute_digest(shard);
      EXPECT_NE(mock_gpu().launches.back().kernel.walk, Walk::kGeneral);
      EXPECT_EQ(std::tie(found.checksum, found.zero), std::tie(expected.checksum, expected.zero));
      EXPECT_LE(sketch_distance(found, expected), 5e-7 * expected.l2());
    }
  }
}

TEST_F(CudaKernel, DoublesNearTheirLimitKeepTheirExactFieldsAndFiniteSums) {
  const Sample sample = sample_of<double>(DType::kFloat64, {1e308, -1.5e308, 1e308, NAN, 0});
  const Digest found = digest({sample.bytes.data(), sample.dtype, sample.shape, Shape{1}});
  const Digest exact = digest_of(sample);
  EXPECT_EQ(std::tie(found.min, found.max, found.nan, found.zero, found.checksum),
            std::tie(exact.min, exact.max, exact.nan, exact.zero, exact.checksum));
  EXPECT_TRUE(std::isfinite(found.rms) && std::isfinite(found.mean));
}

TEST_F(CudaKernel, EmptyTensorsAndThoseWithTooManyAxesGetNoJob) {
  EXPECT_FALSE(device::job_for({nullptr, DType::kFloat32, Shape{3, 0}, Shape{1, 1}}));
  EXPECT_FALSE(device::job_for({nullptr, DType::kFloat32, Shape(9, 2), Shape(9, 3)}));
}

}  // namespace
}  // namespace opscope::testing
