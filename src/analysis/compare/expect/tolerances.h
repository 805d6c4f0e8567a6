// How far apart two correct runs may be. Every such number of `compare` stands here; docs/compare.md gives the rules.
#pragma once

#include "opscope/dtype.h"

namespace opscope {

// The typical relative error of one rounding; 0 for exact types.
double rounding_of(DType dtype);

inline constexpr double kLowPrecision = 1e-5;  // rounding above this is that of 16 bits or fewer

}  // namespace opscope
