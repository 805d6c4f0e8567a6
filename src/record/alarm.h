#pragma once

#include <utility>

#include "record/site_table.h"
#include "record/value_tracker.h"

namespace opscope {

// Tells cheaply, while the program runs, when a diagnosis is worth its cost. It has no need to be right.
class Alarm {
 public:
  void note_output(const LiveValue& output, bool requires_grad, Phase phase, Site site);
  void note_damage() { suspicious_ = true; }

  // Whether a loss, gradient or update has been non-finite since take_suspicion().
  bool is_suspicious() const { return suspicious_; }
  bool take_suspicion() { return std::exchange(suspicious_, false); }

  // Without training nothing says when a model has returned. That is taken to be so at the first op outside any
  // module, or when the call's first op comes round again. True if that call had made a NaN.
  bool model_returned_nan(Site site, OpId last_op);

 private:
  bool suspicious_ = false;
  bool nan_in_call_ = false;
  Site first_site_of_call_;
  OpId next_check_ = 0;
};

}  // namespace opscope
