#pragma once

#include "analysis/findings/diagnosis.h"

namespace opscope {

// Starts from the damage (a loss, a parameter, a model's output) and walks the data flow back to where its NaN or
// Inf was born. docs/nan.md gives the rules.
Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope = {});

}  // namespace opscope
