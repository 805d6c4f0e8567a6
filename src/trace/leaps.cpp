#include "trace/leaps.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace opscope {
namespace {

constexpr std::size_t kRecentSteps = 8;
constexpr std::size_t kWindowSteps = 32;
constexpr std::size_t kSettledSteps = 200;
constexpr double kLeastFactor = 2.2;  // a loss scale that the program keeps itself may double
constexpr double kClearFactor = 10;
constexpr double kRunawayFactor = 100;
constexpr double kNoiseFactor = 8;
constexpr double kMovesToTrust = 12;
// Below this, a loss of either sign is a sum that cancels, such as that of centred advantages.
constexpr double kCancelledLoss = 1e-4;

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

std::optional<double> replayed_figure(const BadStep& bad, std::span<const StepSummary> steps, std::uint64_t step) {
  const auto found = std::ranges::find(steps, step, &StepSummary::step);
  if (found == steps.end()) return std::nullopt;
  return bad.trouble == Trouble::kGradientSpike || bad.trouble == Trouble::kGradient ? found->gradient_norm
                                                                                     : found->loss;
}

bool recurs(const BadStep& bad, std::span<const StepSummary> steps, std::uint64_t step) {
  const auto figure = replayed_figure(bad, steps, step);
  if (!is_spike(bad.trouble)) return figure && !std::isfinite(*figure);
  return figure &&
         std::abs(*figure) > std::max(std::sqrt(std::abs(bad.value() * bad.usual())), 1.5 * std::abs(bad.usual()));
}

std::optional<Leap> LeapDetector::add(const StepSummary& step) {
  const auto leap = peek(step);
  loss_.add(step.loss);
  gradient_.add(step.gradient_norm);
  return leap;
}

std::optional<Leap> LeapDetector::peek(const StepSummary& step) const {
  const auto loss = loss_.peek(step.loss);
  return loss ? loss : gradient_.peek(step.gradient_norm);
}

std::optional<Leap> LeapDetector::Series::peek(std::optional<double> value) const {
  return value && std::isfinite(*value) && count_ >= kFewestSteps ? judge(*value) : std::nullopt;
}

void LeapDetector::Series::add(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return;
  window_.push_back(*value);
  if (window_.size() > kWindowSteps) window_.pop_front();
  if (++count_ == 3) start_ = std::abs(median_of({window_.begin(), window_.end()}));
  highest_ = std::max(highest_, std::abs(*value));
}

std::optional<Leap> LeapDetector::Series::judge(double value) const {
  double recent = 0;
  for (const double one : window_ | std::views::reverse | std::views::take(kRecentSteps))
    recent = std::max(recent, std::abs(one));
  if (recent == 0 || std::abs(value) < kLeastFactor * recent) return std::nullopt;
  // Once a model fits its data, one hard sample is many times the usual, and does no harm.
  if (std::abs(value) < start_ * (is_loss_ ? 0.5 : count_ < kSettledSteps ? 2 : 0.5)) return std::nullopt;
  const double usual = median_of({window_.begin(), window_.end()});
  const double largest = std::abs(std::ranges::max(window_, {}, [](double one) { return std::abs(one); }));
  const bool runs_away = usual > kCancelledLoss && value > kRunawayFactor * usual && value > 2 * highest_;
  const bool leaps = is_loss_ ? stands_out_of_losses(value, usual, largest) : value > kClearFactor * largest;
  if (!leaps && !runs_away) return std::nullopt;
  const auto last = static_cast<std::ptrdiff_t>(std::min(window_.size(), kRecentSteps));
  return Leap{is_loss_, median_of({window_.end() - last, window_.end()}), value, highest_};
}

bool LeapDetector::Series::stands_out_of_losses(double value, double usual, double largest) const {
  if (value < 0 || std::ranges::min(window_) < 0 || usual == 0)
    return largest > kCancelledLoss && std::abs(value) > kClearFactor * largest;
  // A falling loss has a wide range and little noise, so the noise is taken from one step to the next.
  std::vector<double> moves(window_.size() - 1);
  double rise = 0;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    rise = std::max(rise, window_[i + 1] - window_[i]);
    moves[i] = std::abs(window_[i + 1] - window_[i]);
  }
  // A few steps may be calm by chance.
  const double doubt = std::max(1.0, kMovesToTrust / static_cast<double>(moves.size()));
  return value - window_.back() > doubt * kNoiseFactor * std::max(rise, median_of(std::move(moves)));
}

}  // namespace opscope
