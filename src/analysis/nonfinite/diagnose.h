#pragma once

#include "analysis/findings/diagnosis.h"
#include "analysis/nonfinite/damage_tally.h"

namespace opscope {

// Starts from the damage (a loss, a parameter, a model's output) and walks the data flow back to where its NaN or
// Inf was born. docs/nan.md gives the rules.
Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope = {});

// For an excerpt, with the damage that a sweep has found in all steps.
Diagnosis diagnose_trace(const Trace& trace, const DiagnosisScope& scope, DamageTally damage);

}  // namespace opscope
