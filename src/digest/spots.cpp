#include "digest/spots.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "digest/elements.h"

namespace opscope {
namespace {

const void* moved_along(const StridedTensor& tensor, std::size_t axis, std::int64_t index) {
  return static_cast<const char*>(tensor.data) +
         index * tensor.strides[axis] * static_cast<std::int64_t>(traits(tensor.dtype).bytes);
}

// `flags` are those of the tensor's own axes. Returns whether it has any.
bool flag_nonfinite(const StridedTensor& tensor, bool nan, std::span<std::vector<bool>> flags) {
  const Digest digest = compute_digest(tensor);
  if ((nan ? digest.nan : digest.pos_inf + digest.neg_inf) == 0) return false;
  std::vector<bool>& own = flags.front();
  if (tensor.shape.size() == 1) {
    std::vector<double> numbers(own.size());
    decode_numbers(tensor.dtype, dense_bytes(tensor), numbers);
    for (std::size_t i = 0; i < own.size(); ++i)
      own[i] = own[i] || (nan ? std::isnan(numbers[i]) : std::isinf(numbers[i]));
    return true;
  }
  for (std::size_t i = 0; i < own.size(); ++i) {
    const StridedTensor part{moved_along(tensor, 0, static_cast<std::int64_t>(i)), tensor.dtype,
                             tensor.shape.subspan(1), tensor.strides.subspan(1)};
    if (flag_nonfinite(part, nan, flags.subspan(1))) own[i] = true;
  }
  return true;
}

}  // namespace

AxisFlags find_nonfinite(const StridedTensor& tensor, bool nan) {
  AxisFlags flags(tensor.shape.size());
  for (std::size_t axis = 0; axis < flags.size(); ++axis)
    flags[axis].resize(static_cast<std::size_t>(tensor.shape[axis]));
  if (!flags.empty()) flag_nonfinite(tensor, nan, flags);
  return flags;
}

std::vector<bool> find_outliers(const StridedTensor& tensor, std::size_t axis) {
  constexpr double kFarAboveMedian = 4;
  constexpr double kNearTheTop = 0.25;
  std::vector<std::int64_t> shape(tensor.shape.begin(), tensor.shape.end());
  std::vector<double> peaks(static_cast<std::size_t>(std::exchange(shape[axis], 1)));
  if (peaks.empty()) return {};
  for (std::size_t i = 0; i < peaks.size(); ++i) {
    const Digest digest =
        compute_digest({moved_along(tensor, axis, static_cast<std::int64_t>(i)), tensor.dtype, shape, tensor.strides});
    peaks[i] = std::max(-digest.min, digest.max);
  }
  std::vector<double> sorted = peaks;
  std::ranges::sort(sorted);
  const double least = std::max(kFarAboveMedian * sorted[(sorted.size() - 1) / 2], kNearTheTop * sorted.back());
  std::vector<bool> flags(peaks.size());
  std::transform(peaks.begin(), peaks.end(), flags.begin(), [&](double peak) { return peak > least; });
  return flags;
}

}  // namespace opscope
