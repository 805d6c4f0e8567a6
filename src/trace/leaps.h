// Tells a sudden leap of the loss or the gradient norm from their noise. docs/spikes.md gives the rules.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "trace/records.h"
#include "trace/summary_file.h"

namespace opscope {

// A loss scale this small would flush every ordinary float16 gradient to zero.
inline constexpr double kUselessScale = 1.0 / 65536;

struct Leap {
  bool is_loss = true;
  double usual = 0;  // the median of the last few steps
  double value = 0;
  double highest = 0;  // of all steps before
};

// The figure that was wrong in a bad step, as it is in a step of its replay.
std::optional<double> replayed_figure(const BadStep& bad, std::span<const StepSummary> steps, std::uint64_t step);

// Whether that is not finite again, or nearer to the leap than to what was usual.
bool recurs(const BadStep& bad, std::span<const StepSummary> steps, std::uint64_t step);

// The writer keeps the steps around a leap, and `diagnose` explains it.
class LeapDetector {
 public:
  static constexpr std::size_t kFewestSteps = 4;  // before the first leap
  static constexpr std::size_t kMostSpikesExplained = 3;
  static constexpr std::uint64_t kStepsOfAftermath = 8;  // in which a leap belongs to the one before

  // Takes the steps in order. If both figures leap, it is the loss's.
  std::optional<Leap> add(const StepSummary& step);

  // What add() would return.
  std::optional<Leap> peek(const StepSummary& step) const;

 private:
  class Series {
   public:
    explicit Series(bool is_loss) : is_loss_(is_loss) {}
    void add(std::optional<double> value);
    std::optional<Leap> peek(std::optional<double> value) const;

   private:
    std::optional<Leap> judge(double value) const;
    bool stands_out_of_losses(double value, double usual, double largest) const;

    bool is_loss_;
    std::deque<double> window_;
    std::size_t count_ = 0;
    double start_ = 0;  // the level of the untrained model
    double highest_ = 0;
  };

  Series loss_{true};
  Series gradient_{false};
};

}  // namespace opscope
