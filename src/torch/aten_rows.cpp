#include "aten_rows.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "aten_patterns.h"

namespace opscope::torch_adapter {
namespace {

using device::kRowSums;

// These bound the temporaries: 32 MiB of signed numbers, and 4 MiB of signs that are kept.
constexpr std::int64_t kMostSignedNumbers = 1 << 23;
constexpr std::int64_t kMostColumns = 1 << 20;

std::int64_t groups_in(std::int64_t columns) { return (columns + kRowSums - 1) / kRowSums; }

at::ScalarType float_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat64: return at::kDouble;
    case DType::kFloat16: return at::kHalf;
    case DType::kBFloat16: return at::kBFloat16;
    case DType::kFloat8E4M3: return at::kFloat8_e4m3fn;
    case DType::kFloat8E5M2: return at::kFloat8_e5m2;
    default: return at::kFloat;
  }
}

// The program's own tensor is not used, since its count of references is watched.
at::Tensor numbers_of(const device::RowJob& job, c10::Device place) {
  return at::for_blob(const_cast<void*>(job.data), {job.shape, job.rank})
      .strides(at::IntArrayRef(job.strides, job.rank))
      .options(at::device(place).dtype(float_type(job.dtype)))
      .target_device(place)
      .make_tensor();
}

at::Tensor signs_of_groups(std::int64_t first, std::int64_t count, c10::Device place) {
  const auto options = at::device(place).dtype(at::kLong);
  const at::Tensor keys = keys_of(at::arange(first, first + count, options)).unsqueeze(1);
  const at::Tensor bits = keys.bitwise_right_shift(at::arange(kRowSums, options)).bitwise_and_(1);
  return bits.view(-1).to(at::kFloat).mul_(-2).add_(1);
}

void sum_all_rows(const at::Tensor& numbers, const at::Tensor& signs, at::Tensor sums) {
  const std::int64_t width = numbers.size(-1);
  std::vector<std::int64_t> padded_shape = numbers.sizes().vec();
  padded_shape.back() = groups_in(width) * kRowSums;
  const at::Tensor padded =
      width == padded_shape.back() ? at::empty(padded_shape, sums.options()) : at::zeros(padded_shape, sums.options());
  at::Tensor products = padded.narrow(-1, 0, width);
  // The product itself widens 16 bits to float, but not 8.
  at::mul_out(products, numbers.element_size() == 2 ? numbers : numbers.to(at::kFloat), signs);
  at::sum_out(sums, padded.view({sums.size(0), -1, kRowSums}), 1);
}

// Cuts along the leading axes, since flattening them could copy the whole tensor.
void sum_first_rows(const at::Tensor& numbers, const at::Tensor& signs, const at::Tensor& sums) {
  const std::int64_t wanted = sums.size(0);
  const std::int64_t rows = numbers.numel() / numbers.size(-1);
  const std::int64_t most = kMostSignedNumbers / (groups_in(numbers.size(-1)) * kRowSums);
  if (rows == wanted && rows <= most) {
    sum_all_rows(numbers, signs, sums);
    return;
  }
  const std::int64_t inner = rows / numbers.size(0);
  for (std::int64_t index = 0; index * inner < wanted;) {
    const std::int64_t left = wanted - index * inner;
    const std::int64_t count = std::max<std::int64_t>(std::min(left, most) / inner, 1);
    sum_first_rows(count == 1 ? numbers.select(0, index) : numbers.narrow(0, index, count), signs,
                   sums.narrow(0, index * inner, std::min(left, count * inner)));
    index += count;
  }
}

}  // namespace

at::Tensor RowSketcher::sketch(const device::RowJob& job, c10::Device place) {
  const at::Tensor numbers = numbers_of(job, place);
  at::Tensor total;
  for (std::int64_t column = 0; column < numbers.size(-1); column += kMostColumns) {
    const std::int64_t count = std::min(kMostColumns, numbers.size(-1) - column);
    const at::Tensor sums = at::empty({job.rows, kRowSums}, at::device(place).dtype(at::kFloat));
    sum_first_rows(numbers.narrow(-1, column, count), signs_for(column, count, place), sums);
    total = total.defined() ? total.add_(sums) : sums;
  }
  return total;
}

// They are computed on the device, since a copy from the host would wait for it.
at::Tensor RowSketcher::signs_for(std::int64_t first_column, std::int64_t count, c10::Device place) {
  if (first_column != 0) return signs_of_groups(first_column / kRowSums, groups_in(count), place).narrow(0, 0, count);
  if (!first_signs_.defined() || first_signs_.size(0) < count) {
    const auto rounded = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(groups_in(count))));
    first_signs_ = signs_of_groups(0, rounded, place);
  }
  return first_signs_.narrow(0, 0, count);
}

}  // namespace opscope::torch_adapter
