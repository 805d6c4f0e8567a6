#pragma once

#include "trace/trace.h"

namespace opscope {

// For what was stored unmasked: another tool's dump, or a recording by an older opscope.
void mask_secrets_in(Trace& trace);

}  // namespace opscope
