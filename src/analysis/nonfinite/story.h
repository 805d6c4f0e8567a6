#pragma once

#include "analysis/nonfinite/damage.h"

namespace opscope {

// The op to blame, the likely cause, and the way from there to the damage.
Finding make_finding(const Lineage& lineage, const Damage& damage);

// The place of a birth's op, with the step and phase of the birth itself.
OpPlace locate(const Trace& trace, const Birth& birth);

}  // namespace opscope
