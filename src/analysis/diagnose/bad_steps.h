// What a watched job has found, and whether a replay has met it again.
#pragma once

#include "analysis/findings/diagnosis.h"
#include "analysis/vitals.h"

namespace opscope {

// Does nothing for another recording.
void add_bad_steps(const Trace& trace, const ProcessVitals& process, StepRange steps, Diagnosis& diagnosis);

// Once all processes are merged. A replay that has not met its damage gives no verdict.
void judge_replay(Diagnosis& whole);

}  // namespace opscope
