#pragma once

#include "analysis/findings/diagnosis.h"

namespace opscope {

// For imported dumps, which have no data flow: the order of the ops stands in for it. docs/dumps.md gives the rules.
Diagnosis diagnose_statistics(const Trace& trace, const DiagnosisScope& scope = {});

}  // namespace opscope
