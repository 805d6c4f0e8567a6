// Follows a gradient back through sums, copies and changes in place, to where it was begun.
#pragma once

#include "analysis/laws/torch_code.h"

namespace opscope::laws {

struct GradientChain {
  OpId oldest = 0;                   // the earliest op with a share in it
  const Op* sum = nullptr;           // the earliest that added a gradient to an older one
  bool is_carried = false;           // that older one was there at the last update
  bool ends_in_bucket = false;       // it was cut out of a larger tensor, or exchanged
  const Value* from_pass = nullptr;  // as backward and its collectives left it
  const Op* edit = nullptr;          // the last that changed it after that, before the optimizer

  const Op* clip = nullptr;  // the earliest
  double clip_factor = 1;
  bool is_unscaled_after_clip = false;
  bool is_added_to_after_clip = false;
};

// Adds to `chain`. `boundary` is the last op of the update before, or 0.
void follow_gradient(const Trace& trace, const TorchCode& code, const Value& gradient, OpId boundary,
                     GradientChain& chain);

}  // namespace opscope::laws
