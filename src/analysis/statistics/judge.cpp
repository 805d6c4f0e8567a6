#include "analysis/statistics/judge.h"

#include <algorithm>
#include <cmath>

namespace opscope {
namespace {

constexpr double kFloat16Epsilon = 0x1p-11;
constexpr double kJump = 10;  // times the running error, that a fault must reach

// The rounding of the coarsest type that the run computes in.
double epsilon_of(const LoggedRun& run) {
  double epsilon = 0x1p-24;  // logs print no more than float32 holds
  for (const Layout& layout : std::span(run.trace.layouts).subspan(1)) {
    if (layout.dtype == DType::kBFloat16) epsilon = std::max(epsilon, 0x1p-8);
    if (layout.dtype == DType::kFloat8E4M3 || layout.dtype == DType::kFloat8E5M2) epsilon = 0x1p-6;
    // Accelerators may multiply float32 matrices with no more digits than float16 has.
    if (layout.dtype == DType::kFloat16 || run.trace.text(layout.device) != "cpu") {
      epsilon = std::max(epsilon, kFloat16Epsilon);
    }
  }
  return epsilon;
}

// Masks are written as -Inf, -1e9 or the type's lowest number, and a cast turns one into another.
bool is_masked(const LoggedTensor& tensor) {
  return tensor.op->phase == Phase::kForward && (tensor.has_neg_inf || tensor.min <= -6e4);
}

double error_between(const LoggedTensor& reference, const LoggedTensor& candidate, double scale) {
  const bool both_masked = is_masked(reference) && is_masked(candidate);
  if (both_masked ? (reference.has_nan || reference.has_pos_inf) != (candidate.has_nan || candidate.has_pos_inf)
                  : reference.has_nonfinite() != candidate.has_nonfinite()) {
    return HUGE_VAL;
  }
  const auto distance = [&](double left, double right, double size) {
    return std::isfinite(left) && std::isfinite(right) && size > 0 ? std::abs(right / scale - left) / size : 0;
  };
  if (both_masked) {
    return reference.max <= -6e4 ? 0
                                 : distance(reference.max, candidate.max,
                                            std::max({1.0, std::abs(reference.max), std::abs(candidate.max) / scale}));
  }
  if (reference.has_nonfinite()) return 0;
  const double size = std::max(reference.magnitude(), candidate.magnitude() / scale);
  return std::max({distance(reference.max, candidate.max, size), distance(reference.min, candidate.min, size),
                   distance(reference.mean, candidate.mean, size),
                   distance(reference.rms, candidate.rms, std::max(reference.rms, candidate.rms / scale))});
}

// People and scalers choose powers of two or round decimal numbers. Any other ratio is a fault, not a scale.
double nearest_loss_scale(double ratio) {
  if (ratio < 1) return 1 / nearest_loss_scale(1 / ratio);
  const double binary = std::exp2(std::round(std::log2(ratio)));
  const double unit = std::pow(10, std::floor(std::log10(ratio * 1.05)));
  const double decimal = ratio > 3 * unit && unit > 1 ? 5 * unit : unit;
  const double nearest = std::abs(decimal - ratio) * 4 < std::abs(binary - ratio) ? decimal : binary;
  return std::abs(nearest / ratio - 1) <= 0.1 ? nearest : 1;
}

}  // namespace

Judge::Judge(const LoggedRun& reference, const LoggedRun& candidate, std::optional<double> loss_scale)
    : epsilon_(std::max(epsilon_of(reference), epsilon_of(candidate))), given_scale_(loss_scale) {}

bool Judge::has_drifted() const { return kJump * level_ > 0.75; }

void Judge::follow_loss_scale(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain) {
  if (candidate.op->step != step_) scale_.reset();
  step_ = candidate.op->step;
  if (scale_ || candidate.op->phase != Phase::kBackward) return;
  const double ratio = candidate.magnitude() / reference.magnitude();
  if (given_scale_) {
    scale_ = given_scale_;
  } else if (is_certain && std::isnormal(ratio) && !reference.has_nonfinite() && !candidate.has_nonfinite()) {
    // Scaling a loss is of use only where there is half precision; elsewhere a factor is a fault.
    scale_ = epsilon_ >= kFloat16Epsilon ? nearest_loss_scale(ratio) : 1;
  }
}

// A gradient whose terms cancel, such as that of a bias before a softmax, is all rounding error.
double Judge::cancellation_noise(const LoggedTensor& reference) const {
  double noise = 0;
  for (const Recent& recent : recent_) {
    const double terms = std::max(1.0, recent.count / static_cast<double>(std::max<std::uint64_t>(reference.count, 1)));
    noise = std::max(noise, recent.magnitude * std::sqrt(terms));
  }
  return 2 * epsilon_ * noise;
}

Deviation Judge::judge(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain) {
  follow_loss_scale(reference, candidate, is_certain);
  const Phase phase = candidate.op->phase;
  const double scale = loss_scale();
  Deviation result{.scale = phase == Phase::kBackward ? scale : 1};
  // Half of the digits must agree. Gradients get more room, since one rounding can switch a ReLU or a maximum.
  result.expected = std::min(0.75, std::max(std::sqrt(epsilon_) * (phase == Phase::kForward ? 1 : 3), kJump * level_));
  result.error = error_between(reference, candidate, result.scale);
  if (phase != Phase::kBackward && scale != 1) {
    // Accumulation, clipping and the optimizer see gradients before or after unscaling, or their squares.
    for (const double other : {scale, scale * scale, 1 / scale}) {
      if (!result.differs()) break;
      if (const double error = error_between(reference, candidate, other); error <= result.expected) {
        result.error = error;
        result.scale = other;
      }
    }
  }
  if (phase == Phase::kBackward) {
    const double size = std::max(reference.magnitude(), candidate.magnitude() / result.scale);
    result.may_be_cancellation = result.differs() && result.error * size <= cancellation_noise(reference);
    if (is_certain)
      recent_[gradients_++ % recent_.size()] = {reference.magnitude(), static_cast<double>(reference.count)};
  }
  if (is_certain && !result.differs()) level_ += (result.error - level_) / 16;
  return result;
}

}  // namespace opscope
