#pragma once

#include <string>

#include "base/selection.h"
#include "trace/trace.h"

namespace opscope {

// One process's filters, optimizers, updates and module calls, as a JSON object on one line.
std::string facts_json(const Trace& trace, StepRange steps);

}  // namespace opscope
