#include "record/alarm.h"

namespace opscope {

void Alarm::note_output(const LiveValue& output, bool requires_grad, Phase phase, Site site) {
  if (phase != Phase::kForward) {
    suspicious_ |= output.is_nonfinite();
  } else if (site.module != 0 && !requires_grad) {
    nan_in_call_ |= output.has_nan;
  }
}

bool Alarm::model_returned_nan(Site site, OpId last_op) {
  const bool call_is_over = site.module == 0 || site == first_site_of_call_;
  if (site.module == 0) {
    first_site_of_call_ = {};
  } else if (first_site_of_call_.module == 0) {
    first_site_of_call_ = site;
  }
  if (!call_is_over || !std::exchange(nan_in_call_, false) || last_op < next_check_) return false;
  // A model may repair a NaN in every call. Spacing the checks keeps their total cost in proportion to the run.
  next_check_ = last_op + last_op / 4;
  suspicious_ = true;
  return true;
}

}  // namespace opscope
