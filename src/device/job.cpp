#include "device/job.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "digest/layout.h"
#include "digest/tally.h"

namespace opscope::device {
namespace {

Encoding encoding_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kComplex128: return Encoding::kFloat64;
    case DType::kFloat32:
    case DType::kComplex64: return Encoding::kFloat32;
    case DType::kFloat16:
    case DType::kComplex32: return Encoding::kFloat16;
    case DType::kBFloat16: return Encoding::kBFloat16;
    case DType::kFloat8E4M3: return Encoding::kFloat8E4M3;
    case DType::kFloat8E5M2: return Encoding::kFloat8E5M2;
    case DType::kBool: return Encoding::kBool;
    default: return dtype >= DType::kUInt64 ? Encoding::kUnsigned : Encoding::kSigned;
  }
}

std::optional<Axes> axes_of(const digest::Layout& layout, std::size_t first) {
  Axes axes{};
  for (std::size_t index = first; index < layout.rank(); ++index, ++axes.count) {
    if (axes.count == kMostAxes) return std::nullopt;
    axes.sizes[axes.count] = layout.axis(index).size;
    axes.strides[axes.count] = layout.axis(index).stride;
  }
  return axes;
}

// A complex element's parts get an axis of their own.
std::vector<std::int64_t> extended(std::span<const std::int64_t> numbers, std::int64_t last, std::int64_t factor = 1) {
  std::vector<std::int64_t> result(numbers.size() + 1, last);
  std::ranges::transform(numbers, result.begin(), [&](std::int64_t number) { return number * factor; });
  return result;
}

std::optional<Job> job_for_numbers(const StridedTensor& tensor, int bytes) {
  Signed count = 1;
  for (const std::int64_t size : tensor.shape) count *= size;
  const auto memory = count != 0 ? axes_of(digest::Layout::in_memory(tensor), 0) : std::nullopt;
  if (!memory) return std::nullopt;
  Job job{tensor.data, encoding_of(tensor.dtype), bytes, *memory, {}, 0, 1, count, (count - 1) / kGroupSize + 1};
  if (tensor.global_shape.empty()) return job;

  const auto global = digest::Layout::in_global_tensor(tensor);
  const auto runs = axes_of(global, global.axis(0).stride == 1 ? 1 : 0);
  if (!runs) return std::nullopt;
  job.runs = *runs;
  job.first_index = global.offset_of(0);
  job.run_length = global.run_length();
  job.run_count = count / job.run_length;
  job.groups_per_run = (job.run_length + 2 * Signed{kGroupSize} - 2) / kGroupSize;
  return job;
}

digest::Tally tally_of(const Sums& sums, std::uint64_t count) {
  digest::Tally tally{.count = count,
                      .nan = sums.nan,
                      .pos_inf = sums.pos_inf,
                      .neg_inf = sums.neg_inf,
                      .zero = sums.zero,
                      .checksum = sums.checksum};
  if (sums.nan + sums.pos_inf + sums.neg_inf + sums.zero >= count) return tally;
  tally.max = std::bit_cast<double>(out_of_order(sums.highest));
  tally.min = -std::bit_cast<double>(out_of_order(sums.lowest));
  const double largest = std::max(tally.max, -tally.min);
  tally.exponent = digest::exponent_of(largest);
  const long double factor = std::ldexp(static_cast<long double>(sums.unit == 0 ? 1 : sums.unit), -tally.exponent);
  // The kernel's sums can overflow or vanish for float64 beyond 1e±150, and are then held within what is possible.
  const auto bounded = [&](long double number) {
    const auto most = 4 * static_cast<long double>(count);
    return std::isnan(number) ? 0 : static_cast<double>(std::clamp(number, -most, most));
  };
  std::ranges::transform(sums.sketch, tally.sketch.begin(), [&](double sum) { return bounded(sum * factor); });
  tally.sum = bounded(sums.sum * factor);
  tally.squares = std::max(bounded(sums.squares * factor * factor), std::pow(std::ldexp(largest, -tally.exponent), 2));
  return tally;
}

}  // namespace

std::optional<Job> job_for(const StridedTensor& tensor) {
  if (tensor.dtype == DType::kOther) return std::nullopt;
  const auto bytes = static_cast<int>(traits(tensor.dtype).bytes);
  if (!is_complex(tensor.dtype)) return job_for_numbers(tensor, bytes);
  const auto shape = extended(tensor.shape, 2);
  const auto strides = extended(tensor.strides, 1, 2);
  const auto global_shape = extended(tensor.global_shape, 2);
  const auto global_offset = extended(tensor.global_offset, 0);
  StridedTensor parts{tensor.data, tensor.dtype, shape, strides};
  if (!tensor.global_shape.empty()) {
    parts.global_shape = global_shape;
    parts.global_offset = global_offset;
  }
  return job_for_numbers(parts, bytes / 2);
}

DType float_type_of(Encoding encoding) {
  constexpr std::array kTypes{DType::kFloat64,  DType::kFloat32,    DType::kFloat16,
                              DType::kBFloat16, DType::kFloat8E4M3, DType::kFloat8E5M2};
  const auto* const found = std::ranges::find(kTypes, encoding, encoding_of);
  return found == kTypes.end() ? DType::kOther : *found;
}

Digest to_digest(const Sums& sums, std::uint64_t count) {
  const Digest digest = tally_of(sums, count).to_digest();
  return sums.is_brief != 0 ? made_brief(digest) : digest;
}

}  // namespace opscope::device
