#include "analysis/compare/measure/exact_difference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "digest/elements.h"

namespace opscope {
namespace {

std::size_t count_of(const WholeTensor& tensor) { return tensor.bytes.size() / traits(tensor.dtype).bytes; }

// Long doubles, since the squares of doubles may overflow.
struct Sums {
  void add(std::size_t position, double a, double b) {
    const bool is_finite = std::isfinite(a) && std::isfinite(b);
    const long double delta = is_finite ? static_cast<long double>(a) - b : 0;
    if (is_finite) {
      reference += static_cast<long double>(a) * a;
      candidate += static_cast<long double>(b) * b;
      product += static_cast<long double>(a) * b;
      squared_deltas += delta * delta;
    }
    const bool is_same = a == b || (std::isnan(a) && std::isnan(b));
    difference.differing += is_same ? 0 : 1;
    const long double distance = is_finite || is_same ? std::abs(delta) : std::numeric_limits<long double>::infinity();
    if (distance <= worst) return;
    std::tie(worst, worst_position, difference.worst_reference, difference.worst_candidate) =
        std::tuple(distance, position, a, b);
  }

  long double reference = 0;
  long double candidate = 0;
  long double product = 0;
  long double squared_deltas = 0;
  long double worst = -1;
  std::size_t worst_position = 0;
  ExactDifference difference;
};

}  // namespace

std::optional<ExactDifference> measure_exactly(const WholeTensor& reference, const WholeTensor& candidate,
                                               double loss_scale) {
  const std::size_t count = count_of(candidate);
  if (count == 0 || count != count_of(reference)) return std::nullopt;
  constexpr std::size_t kChunk = 1024;
  std::array<double, kChunk> a;
  std::array<double, kChunk> b;
  Sums sums;
  for (std::size_t first = 0; first < count; first += kChunk) {
    const std::size_t size = std::min(kChunk, count - first);
    const auto decode = [&](const WholeTensor& tensor, std::span<double> numbers) {
      decode_numbers(tensor.dtype, std::string_view(tensor.bytes).substr(first * traits(tensor.dtype).bytes),
                     numbers.first(size));
    };
    decode(reference, a);
    decode(candidate, b);
    for (std::size_t i = 0; i < size; ++i) sums.add(first + i, a[i], b[i] / loss_scale);
  }

  ExactDifference& difference = sums.difference;
  if (sums.squared_deltas != 0) {
    difference.error = static_cast<double>(std::sqrt(sums.squared_deltas / std::max(sums.reference, sums.candidate)));
    const long double norms = std::sqrt(sums.reference) * std::sqrt(sums.candidate);
    difference.cosine = norms == 0 ? 0 : static_cast<double>(sums.product / norms);
  }
  difference.worst_index.resize(candidate.shape.size());
  auto rest = static_cast<std::int64_t>(sums.worst_position);
  for (std::size_t axis = candidate.shape.size(); axis-- > 0; rest /= candidate.shape[axis])
    difference.worst_index[axis] = rest % candidate.shape[axis];
  return difference;
}

}  // namespace opscope
