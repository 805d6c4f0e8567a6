// Include before any Highway header. The kernels keep vectors in arrays, which scalable vectors do not allow, and a CPU
// that stops at SSSE3 is too rare to repay the compile time.
#pragma once

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
