#pragma once

#include "analysis/nonfinite/diagnosis.h"

namespace opscope {

// Starts from the damage (a loss, a parameter, a model's output) and walks the data flow back to where its NaN or
// Inf was born. docs/nan.md gives the rules.
Diagnosis diagnose_trace(const Trace& trace, DiagnosisScope scope = {});

}  // namespace opscope
