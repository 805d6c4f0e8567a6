#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "digest/rows.h"

namespace opscope {

// The distance of two runs of rows, each taken as one vector, relative to the larger norm.
class RowDistance {
 public:
  void add(const RowSketch& a, const RowSketch& b);

  // Nothing if there are no rows, or both hold masks or NaNs.
  std::optional<double> error() const;
  double size() const { return std::sqrt(std::max(first_, second_)); }

 private:
  double apart_ = 0;
  double first_ = 0;
  double second_ = 0;
  bool has_rows_ = false;
};

// For rows whose tokens are unknown: the root mean square, over `rows`, of the distance to the nearest of `others`.
std::optional<double> distance_to_nearest(std::span<const RowSketch> rows,
                                          std::span<const std::span<const RowSketch>> others);

}  // namespace opscope
