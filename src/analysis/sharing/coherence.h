// What the analyses and the reports take for granted of a diagnosis, and so must hold of one that has come as bytes.
#pragma once

#include "analysis/diagnose/diagnose_process.h"

namespace opscope::sharing {

// Each judges only its own members. Those of other types here are judged as they are read.
bool is_coherent(const Warning& warning);
bool is_coherent(const BrokenLaw& law);
bool is_coherent(const Diagnosis& diagnosis);
bool is_coherent(const laws::Verdicts& verdicts);
bool is_coherent(const laws::Replica& replica);
bool is_coherent(const RankTail::Call& call);
bool is_coherent(const ProcessDiagnosis& process);

}  // namespace opscope::sharing
