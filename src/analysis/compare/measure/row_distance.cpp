#include "analysis/compare/measure/row_distance.h"

#include <algorithm>
#include <cmath>

namespace opscope {

void RowDistance::add(const RowSketch& a, const RowSketch& b) {
  has_rows_ = true;
  for (std::size_t i = 0; i < kRowSketchSize; ++i) {
    const double x = a[i];
    const double y = b[i];
    apart_ += (x - y) * (x - y);
    first_ += x * x;
    second_ += y * y;
  }
}

std::optional<double> RowDistance::error() const {
  // No activation is as large as this, and a mask's constant is larger.
  constexpr double kLargestSquares = 1e16;
  const bool first_is_plain = first_ < kLargestSquares;
  const bool second_is_plain = second_ < kLargestSquares;
  if (!has_rows_ || (!first_is_plain && !second_is_plain)) return std::nullopt;
  if (!first_is_plain || !second_is_plain) return 1;
  return apart_ == 0 ? 0 : std::sqrt(apart_ / std::max(first_, second_));
}

std::optional<double> distance_to_nearest(std::span<const RowSketch> rows,
                                          std::span<const std::span<const RowSketch>> others) {
  constexpr std::size_t kMostRows = 256;
  double squares = 0;
  std::size_t count = 0;
  for (const RowSketch& row : rows.first(std::min(rows.size(), kMostRows))) {
    std::optional<double> least;
    for (const std::span<const RowSketch> tensor : others) {
      for (const RowSketch& other : tensor) {
        RowDistance distance;
        distance.add(row, other);
        if (const auto error = distance.error(); error && (!least || error < least)) least = error;
      }
    }
    if (!least) continue;
    squares += *least * *least;
    ++count;
  }
  return count == 0 ? std::nullopt : std::optional(std::sqrt(squares / static_cast<double>(count)));
}

}  // namespace opscope
