#pragma once

#include "trace/step_windows.h"

namespace opscope {

// The reference's step that the candidate's step 0 stands for. It is 0 unless one run resumes the other.
std::int64_t find_step_offset(std::shared_ptr<const Trace> their_start, std::shared_ptr<const Trace> our_start,
                              StepWindows& reference, StepWindows& candidate);

}  // namespace opscope
