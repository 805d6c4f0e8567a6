#pragma once

#include <vector>

#include "analysis/compare/expect/hidden_rounding.h"
#include "analysis/findings/divergence.h"

namespace opscope {

// The versions, settings and environment that differ between two recordings, by the names of their vitals.
// Nothing if either has no vitals, as an imported dump has not, or if they are damaged.
std::vector<Contrast> differing_settings(const Trace& reference, const Trace& candidate);

// What a process has allowed its devices.
Tf32 tf32_of(const Trace& trace);

}  // namespace opscope
