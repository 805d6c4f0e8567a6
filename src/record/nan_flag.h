#pragma once

#include <utility>

#include "record/site_table.h"
#include "record/value_tracker.h"

namespace opscope {

// Tells cheaply, while the program runs, when a diagnosis is worth its cost. It has no need to be right.
class NanFlag {
 public:
  void note_output(const LiveValue& output, bool requires_grad, Phase phase, Site site);
  void note_model_return(bool may_have_nan);
  void raise() { is_raised_ = true; }

  // Whether a loss, gradient, update or model's output has been non-finite since lower(), which says so too.
  bool is_raised() const { return is_raised_; }
  bool lower() { return std::exchange(is_raised_, false); }

  // True once after a model has returned a NaN outside training. Asked at the next op, which may be its repair.
  bool take_due_check(OpId last_op) { return std::exchange(model_returned_nan_, false) && raise_if_due(last_op); }

 private:
  bool raise_if_due(OpId last_op);

  bool is_raised_ = false;
  bool nan_in_call_ = false;
  bool model_returned_nan_ = false;
  OpId next_check_ = 0;
};

}  // namespace opscope
