#pragma once

#include "trace/trace.h"

namespace opscope {

// Decides, from the digests that a device has delivered since, which of the tensors that kernels may have written they
// did write. The trace is then as if the recorder had known: no value is Origin::kUnverified any more.
void settle_unverified_writes(Trace& trace);

}  // namespace opscope
