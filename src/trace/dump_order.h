#pragma once

#include "trace/trace.h"

namespace opscope {

// The property of a dump whose ops stand in only one of the orders in which they can have run.
inline constexpr std::string_view kLostOrder = "lost_order";

inline bool has_lost_order(const Trace& trace) { return trace.properties.contains(kLostOrder); }

}  // namespace opscope
