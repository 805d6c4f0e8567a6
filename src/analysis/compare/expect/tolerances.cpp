#include "analysis/compare/expect/tolerances.h"

#include <algorithm>
#include <cmath>

namespace opscope {

double rounding_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kComplex128: return 1e-7;  // that of the sketch
    case DType::kFloat32:
    case DType::kComplex64: return 1.2e-7;
    case DType::kFloat16:
    case DType::kComplex32: return 2.5e-4;
    case DType::kBFloat16: return 2e-3;
    case DType::kFloat8E4M3: return 3e-2;
    case DType::kFloat8E5M2: return 6e-2;
    default: return 0;
  }
}

double least_normal_of(DType dtype) {
  if (dtype == DType::kFloat8E4M3) return 0x1p-6;
  return dtype == DType::kFloat16 || dtype == DType::kFloat8E5M2 ? 0x1p-14 : 0;
}

double allowed_error(double input_error, double rounding, ErrorClass ops) {
  return margin_of(ops) * std::hypot(input_error, rounding);
}

double allowed_error_of_op(double noise, const OpMeaning& op) {
  const bool amplifies = op.has(kAmplifies) || op.has(kCancels) || op.has(kDiscontinuous);
  const ErrorClass ops = amplifies ? ErrorClass::kAmplifying : ErrorClass::kStable;
  return std::min(kMostError, allowed_error(noise, 0, ops));
}

double allowed_error_of_anchor(double input_error, double rounding, ErrorClass ops, std::size_t tokens) {
  const double ceiling =
      std::max(std::clamp(kSurvivalMargin * input_error, kUsualCeiling, kUnrelated), kLeapMargin * rounding);
  // The error of a few tokens is further from the usual one than that of many.
  const double spread = tokens == 0 ? 1 : 1 + 0.5 / static_cast<double>(tokens);
  return std::max(std::min(allowed_error(input_error, rounding, ops), ceiling) * spread, kAnchorFloor);
}

double allowed_error_of_statistics(double mean_error, double rounding, bool follows_gradients) {
  // An extreme is a single element, whose rounding may be twice the typical one.
  const double half_the_digits = rounding > kLowPrecision ? std::sqrt(2 * rounding) : kHalfOfFloat32;
  return std::min(kMostRoom,
                  std::max(half_the_digits * (follows_gradients ? kGradientRoom : 1), kLeapMargin * mean_error));
}

}  // namespace opscope
