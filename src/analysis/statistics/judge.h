// Whether rounding explains the difference between two tensors' statistics. docs/dumps.md gives the rules.
#pragma once

#include <array>
#include <optional>

#include "analysis/statistics/pairing.h"

namespace opscope {

struct Deviation {
  double scale = 1;
  double error = 0;     // relative to the larger tensor; infinite if only one has NaN or Inf
  double expected = 0;  // the most that rounding explains
  bool may_be_cancellation = false;

  bool differs() const { return error > expected; }
};

// Is shown the pairs in the candidate's order.
class Judge {
 public:
  Judge(const LoggedRun& reference, const LoggedRun& candidate, std::optional<double> loss_scale);

  Deviation judge(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain);

  // Of the step that it was last shown.
  double loss_scale() const { return scale_.value_or(1); }

  // Small differences have added up until a fault could hide among them.
  bool has_drifted() const;

 private:
  struct Recent {
    double magnitude = 0;
    double count = 1;
  };

  void follow_loss_scale(const LoggedTensor& reference, const LoggedTensor& candidate, bool is_certain);
  double cancellation_noise(const LoggedTensor& reference) const;

  double epsilon_;
  std::optional<double> given_scale_;
  std::optional<double> scale_;
  std::uint64_t step_ = 0;
  double level_ = 0;              // a running mean of the errors that were accepted
  std::array<Recent, 6> recent_;  // the reference's latest gradients
  std::size_t gradients_ = 0;
};

}  // namespace opscope
