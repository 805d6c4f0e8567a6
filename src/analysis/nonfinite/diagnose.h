#pragma once

#include "analysis/nonfinite/diagnosis.h"

namespace opscope {

// Starts from the damage (a loss, a parameter, a model's output) and walks the data flow back to where its NaN or
// Inf was born. docs/nan.md gives the rules.
Diagnosis diagnose_trace(const Trace& trace, DiagnosisScope scope = {});

// Adds another process's diagnosis, keeping the root cause first.
void merge_into(Diagnosis& whole, Diagnosis part);

}  // namespace opscope
