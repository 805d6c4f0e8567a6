#include "analysis/compare/measure/moments.h"

#include <algorithm>
#include <cmath>

namespace opscope {

double moments_distance(const Digest& a, const Digest& b) {
  const double rms = std::max(a.rms, b.rms);
  if (rms == 0) return 0;
  const double largest = std::max({-a.min, a.max, -b.min, b.max});
  return std::max({std::abs(a.min - b.min) / largest, std::abs(a.max - b.max) / largest,
                   std::abs(a.mean - b.mean) / rms, std::abs(a.rms - b.rms) / rms});
}

Digest divided(Digest digest, double scale) {
  for (double* number : {&digest.min, &digest.max, &digest.mean, &digest.rms}) *number /= scale;
  for (float& sum : digest.sketch) sum = static_cast<float>(sum / scale);
  return digest;
}

double relative_error(const Digest& a, const Digest& b, bool has_order, double scale) {
  if ((a.nonfinite() != 0) != (b.nonfinite() != 0)) return 1;
  const double rms = std::max(a.rms, b.rms / scale);
  if (rms == 0) return 0;
  const double shift = std::abs(a.rms - b.rms / scale) / rms;
  if (!has_order || a.is_brief || b.is_brief) return shift;
  const Digest scaled = divided(b, scale);
  return std::max(
      shift, static_cast<double>(sketch_distance(a, scaled) / (rms * std::sqrt(static_cast<long double>(a.count)))));
}

}  // namespace opscope
