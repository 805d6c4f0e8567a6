#include "analysis/compare/blame/dump_errors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/loss_scale.h"

namespace opscope {
namespace {

double coarsest_rounding(const Trace& trace) {
  double rounding = rounding_of(DType::kFloat32);
  for (const Layout& layout : std::span(trace.layouts).subspan(1)) {
    // Accelerators may multiply float32 matrices with no more digits than float16 has.
    const double of_device = trace.text(layout.device) == "cpu" ? 0 : rounding_of(DType::kFloat16);
    rounding = std::max({rounding, rounding_of(layout.dtype), of_device});
  }
  return rounding;
}

// Is shown the pairs in the candidate's order.
class DumpFlow {
 public:
  DumpFlow(const DumpPairs& pairs, std::optional<double> given_scale)
      : pairs_(pairs),
        given_scale_(given_scale),
        rounding_(std::max(coarsest_rounding(pairs.reference.trace), coarsest_rounding(pairs.candidate.trace))) {}

  OutputError follow(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain) {
    if (candidate.op->step != std::exchange(step_, candidate.op->step)) {
      scale_.reset();
      cancelled_ = {};
    }
    follow_loss_scale(reference, candidate, is_certain);
    OutputError own = measure(reference, candidate);
    if (candidate.op->phase == Phase::kBackward) {
      const double size = std::max(reference.magnitude(), candidate.magnitude() / own.scale);
      own.may_be_cancellation = own.is_excessive() && own.error * size <= rounding_of_terms(reference);
      if (is_certain) recent_[gradients_++ % recent_.size()] = &reference;
      if (own.may_be_cancellation) {
        cancelled_ = {std::max(cancelled_.reference, reference.magnitude()),
                      std::max(cancelled_.candidate, candidate.magnitude())};
      }
    } else {
      // Clipping takes the norm of such a gradient, and shrinks it.
      own.may_be_cancellation = own.is_excessive() && std::isfinite(own.error) &&
                                reference.magnitude() <= cancelled_.reference &&
                                candidate.magnitude() <= cancelled_.candidate;
    }
    if (is_certain && !own.is_excessive()) level_ += (own.error - level_) / kRunningMeanLength;
    return own;
  }

  double loss_scale() const { return scale_.value_or(1); }
  bool has_drifted() const { return kLeapMargin * level_ > kMostRoom; }

 private:
  struct Sizes {
    double reference = 0;
    double candidate = 0;
  };

  // A dump does not say what the scale is, so each step's first gradient does.
  void follow_loss_scale(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain) {
    if (scale_ || candidate.op->phase != Phase::kBackward) return;
    const double ratio = candidate.magnitude() / reference.magnitude();
    if (given_scale_) {
      scale_ = given_scale_;
    } else if (is_certain && std::isnormal(ratio) && !reference.has_nonfinite() && !candidate.has_nonfinite()) {
      // Scaling a loss is of use only in low precision; elsewhere a factor is a fault.
      scale_ = rounding_ > kLowPrecision ? nearest_loss_scale(ratio) : 1;
    }
  }

  OutputError measure(const LoggedTensor& reference, const LoggedTensor& candidate) const {
    const Phase phase = candidate.op->phase;
    const double allowed = allowed_error_of_statistics(level_, rounding_, phase != Phase::kForward);
    const auto with = [&](double scale) {
      const Difference difference = measure_least_difference(pairs_.reference.trace, *reference.value,
                                                             pairs_.candidate.trace, *candidate.value, scale)
                                        .value_or(Difference{});
      return OutputError{difference.scale, difference.differs_in_nonfinite ? HUGE_VAL : difference.error, allowed};
    };
    const double scale = loss_scale();
    OutputError own = with(scale);
    if (!own.is_excessive() || scale == 1) return own;
    if (phase == Phase::kBackward) return {scale, own.error, allowed};
    // Clipping and the optimizer also see the squares of gradients, and the factor that unscales them.
    for (const double other : {scale * scale, 1 / scale}) {
      if (const OutputError rescaled = with(other); !rescaled.is_excessive()) return rescaled;
    }
    return own;
  }

  // A gradient whose terms cancel, such as that of a bias before a softmax, is nothing but their rounding. The terms
  // are among the last few gradients.
  double rounding_of_terms(const LoggedTensor& reference) const {
    double largest = 0;
    for (const LoggedTensor* terms : std::span(recent_).first(std::min(gradients_, recent_.size()))) {
      const double count = static_cast<double>(terms->count) / std::max(1.0, static_cast<double>(reference.count));
      largest = std::max(largest, terms->magnitude() * std::sqrt(std::max(1.0, count)));
    }
    return allowed_error(0, rounding_, ErrorClass::kStable) * largest;
  }

  const DumpPairs& pairs_;
  std::optional<double> given_scale_;
  double rounding_;
  std::optional<double> scale_;
  std::uint64_t step_ = 0;
  Sizes cancelled_;                              // the largest of this step's gradients that are all rounding
  double level_ = 0;                             // the running mean of the errors that were allowed
  std::array<const LoggedTensor*, 6> recent_{};  // the reference's latest gradients
  std::size_t gradients_ = 0;
};

}  // namespace

DumpErrors follow_dump_errors(const DumpPairs& pairs, const CompareOptions& options) {
  DumpErrors errors{std::vector<OutputError>(pairs.partners.size())};
  DumpFlow flow(pairs, options.loss_scale);
  for (std::size_t i = 0; i < pairs.partners.size(); ++i) {
    const auto [reference, is_certain] = pairs.partners[i];
    if (reference == nullptr) continue;
    const OutputError own = flow.follow(*reference, pairs.candidate.outputs[i], is_certain);
    errors.outputs[i] = options.exact ? OutputError{own.scale, own.error} : own;
    if (flow.has_drifted() && !options.exact && !errors.drift) errors.drift = i;
    if (flow.loss_scale() != 1 && std::ranges::count(errors.loss_scales, flow.loss_scale()) == 0)
      errors.loss_scales.push_back(flow.loss_scale());
  }
  return errors;
}

}  // namespace opscope
