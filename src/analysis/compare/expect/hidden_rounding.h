// A GPU may multiply float32 tensors in TF32, with the digits of float16, and no dtype shows it.
#pragma once

#include "trace/trace.h"

namespace opscope {

struct Tf32 {
  bool in_matmul = false;
  bool in_cudnn = false;
};

// That of TF32 if an op of the trace may have used it, and otherwise 0.
double hidden_rounding(const Trace& trace, Tf32 allowed);

}  // namespace opscope
