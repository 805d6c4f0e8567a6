#include "digest/rows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "digest/elements.h"
#include "opscope/device_digest.h"
#include "samples.h"

namespace opscope::testing {
namespace {

constexpr DType kFloatTypes[] = {DType::kFloat64,  DType::kFloat32,    DType::kFloat16,
                                 DType::kBFloat16, DType::kFloat8E4M3, DType::kFloat8E5M2};

std::vector<RowSketch> rows_of(const StridedTensor& tensor, std::size_t count, ParallelFor parallel_for = nullptr) {
  std::vector<RowSketch> sketches(count);
  sketch_rows(tensor, sketches, parallel_for);
  return sketches;
}

RowSketch sketch_of(const std::vector<float>& row) {
  return rows_of({row.data(), DType::kFloat32, Shape{std::ssize(row)}, Shape{1}}, 1).front();
}

// Against the definition, within a millionth of the norm of the numbers in each sum.
void expect_right(const View& view, std::size_t count) {
  const Sample sample = read_view(view);
  std::vector<double> numbers(element_count(view.shape));
  decode_numbers(view.dtype, {reinterpret_cast<const char*>(sample.bytes.data()), sample.bytes.size()}, numbers);
  const auto width = static_cast<std::size_t>(view.shape.back());
  const std::vector<RowSketch> sketches = rows_of(view.tensor(), count);
  for (std::size_t row = 0; row < count; ++row) {
    std::array<double, kRowSketchSize> sums{};
    std::array<double, kRowSketchSize> squares{};
    for (std::size_t column = 0; column < width; ++column) {
      const double number = numbers[row * width + column];
      sums[column % 16] += ((device::key_of(column / 16) >> (column % 16)) & 1) != 0 ? -number : number;
      squares[column % 16] += number * number;
    }
    for (std::size_t i = 0; i < kRowSketchSize; ++i)
      ASSERT_NEAR(sketches[row][i], sums[i], 1e-6 * std::sqrt(squares[i])) << "row " << row << ", sum " << i;
  }
}

// Traces store these sums, so the values must hold in every release.
TEST(RowSketches, Golden) {
  std::vector<float> row(2500);
  for (int i = 0; i < 2500; ++i) row[i] = static_cast<float>(i * 37 % 101 - 50);
  on_every_target([&] {
    EXPECT_EQ(sketch_of({1, 2, 3, 4}), (RowSketch{-1, -2, -3, 4}));
    EXPECT_EQ(sketch_of(row),
              (RowSketch{-71, 67, 148, -154, -96, -651, 123, 8, 149, -364, 309, 895, 743, 113, 243, 85}));
  });
}

TEST(RowSketches, OfEveryTypeAndWidth) {
  Random random(1);
  for (const DType dtype : kFloatTypes) {
    for (const std::int64_t width : {1, 7, 15, 16, 17, 32, 33, 172, 1023, 1024, 1025, 2048, 3001, 150'000}) {
      SCOPED_TRACE(std::string(traits(dtype).name) + " " + std::to_string(width));
      const View view = random_view(dtype, {2, width}, {width, 1}, Fill::kModerate, random);
      on_every_target([&] { expect_right(view, 2); });
    }
  }
}

TEST(RowSketches, AreTheSameWhateverTheStrides) {
  Random random(2);
  const Shape shape{3, 5, 1100};
  for (const DType dtype : kFloatTypes) {
    for (const Shape& strides :
         {Shape{1100, 3300, 1}, {9000, 1201, 1}, {5500, 1, 5}, {0, 2300, 2}, {-5500, 1100, -1}}) {
      const View view = random_view(dtype, shape, strides, Fill::kModerate, random);
      const Sample dense = read_view(view);
      on_every_target([&] {
        expect_right(view, 13);
        EXPECT_EQ(rows_of(view.tensor(), 15), rows_of({dense.bytes.data(), dtype, shape, dense_strides(shape)}, 15));
      });
    }
  }
}

TEST(RowSketches, AreTheSameOnThreads) {
  Random random(3);
  const View view = random_view(DType::kFloat32, {1000, 500}, {500, 1}, Fill::kModerate, random);
  const ParallelFor backwards = [](std::size_t count, void (*task)(void*, std::size_t), void* context) {
    EXPECT_GT(count, 1U);
    while (count-- > 0) task(context, count);
  };
  EXPECT_EQ(rows_of(view.tensor(), 999, backwards), rows_of(view.tensor(), 999));
}

template <class Bits>
void expect_shown(DType dtype, Bits nonfinite) {
  constexpr std::int64_t kWidth = 1100;
  for (const std::int64_t column : {0, 1023, 1099}) {
    std::vector<Bits> numbers(2 * kWidth);
    numbers[column] = nonfinite;
    on_every_target([&] {
      const auto rows = rows_of({numbers.data(), dtype, Shape{2, kWidth}, Shape{kWidth, 1}}, 2);
      EXPECT_FALSE(std::isfinite(rows[0][column % 16])) << traits(dtype).name;
      EXPECT_EQ(rows[1], RowSketch{});
    });
  }
}

TEST(RowSketches, ShowANanOrInfInItsRowAlone) {
  for (const float number : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
    expect_shown(DType::kFloat32, number);
    expect_shown<double>(DType::kFloat64, number);
  }
  for (const std::uint16_t bits : {0x7C00, 0xFE00}) expect_shown(DType::kFloat16, bits);
  for (const std::uint16_t bits : {0x7F80, 0xFFC0}) expect_shown(DType::kBFloat16, bits);
  for (const std::uint8_t bits : {0x7C, 0xFF}) expect_shown(DType::kFloat8E5M2, bits);
  expect_shown<std::uint8_t>(DType::kFloat8E4M3, 0x7F);
}

}  // namespace
}  // namespace opscope::testing
