#pragma once

#include <cstdint>

#include "base/selection.h"

namespace opscope {

// Which steps are recorded: one in `every` of a range, and a few more when the loss turns non-finite between those.
class StepChoice {
 public:
  StepChoice(StepRange range, std::uint64_t every) : range_(range), every_(every) {}

  bool contains(std::uint64_t step) const {
    return range_.contains(step) && (every_ <= 1 || step < extra_end_ || (step - range_.first) % every_ == 0);
  }

  void note_nonfinite_loss(std::uint64_t step) {
    constexpr int kMostOnsets = 3;
    if (!contains(step) && onsets_++ < kMostOnsets) extra_end_ = step + 2;
  }

 private:
  StepRange range_;
  std::uint64_t every_;
  std::uint64_t extra_end_ = 0;
  int onsets_ = 0;
};

}  // namespace opscope
