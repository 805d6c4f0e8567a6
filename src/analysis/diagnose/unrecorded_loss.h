#pragma once

#include "analysis/findings/diagnosis.h"
#include "analysis/vitals.h"

namespace opscope {

// The summary and the vitals follow the loss even in steps whose ops were left out or lost.
void add_unrecorded_loss(const Trace& trace, const ProcessVitals& process, StepRange steps, Diagnosis& diagnosis);

}  // namespace opscope
