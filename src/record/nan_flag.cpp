#include "record/nan_flag.h"

namespace opscope {

void NanFlag::note_output(const LiveValue& output, bool requires_grad, Phase phase, Site site) {
  if (phase != Phase::kForward) {
    is_raised_ |= output.is_nonfinite();
  } else if (site.module != 0 && !requires_grad) {
    nan_in_call_ |= output.has_nan;
  }
}

void NanFlag::note_model_return(bool may_have_nan) {
  model_returned_nan_ |= std::exchange(nan_in_call_, false) && may_have_nan;
}

bool NanFlag::raise_if_due(OpId last_op) {
  if (last_op < next_check_) return false;
  // A program may repair a NaN after every call. Spacing the checks keeps their total cost in proportion to the run.
  next_check_ = last_op + last_op / 4;
  return is_raised_ = true;
}

}  // namespace opscope
