#pragma once

#include "analysis/findings/diagnosis.h"
#include "analysis/vitals.h"
#include "trace/survey.h"

namespace opscope {

// The summary and the vitals follow the loss even in steps whose ops were left out or lost.
// `survey` is null unless the trace is an excerpt.
void add_unrecorded_loss(const Trace& trace, const ProcessVitals& process, const Survey* survey, StepRange steps,
                         Diagnosis& diagnosis);

}  // namespace opscope
