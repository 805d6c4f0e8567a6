// Tells a sudden leap of the loss or the gradient norm from their noise. docs/spikes.md gives the rules.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "trace/summary_file.h"

namespace opscope {

struct Leap {
  bool is_loss = true;
  double usual = 0;  // the median of the last few steps
  double value = 0;
  double highest = 0;  // of all steps before
};

// The writer keeps the steps around a leap, and `diagnose` explains it.
class LeapDetector {
 public:
  static constexpr std::size_t kFewestSteps = 4;  // before the first leap

  // Takes the steps in order. If both figures leap, it is the loss's.
  std::optional<Leap> add(const StepSummary& step);

 private:
  class Series {
   public:
    explicit Series(bool is_loss) : is_loss_(is_loss) {}
    std::optional<Leap> add(std::optional<double> value);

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
