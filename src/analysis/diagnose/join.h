#pragma once

#include "analysis/findings/diagnosis.h"

namespace opscope {

// Says what could not be checked.
void narrow(Diagnosis& diagnosis, Warning warning);

// Adds another process's diagnosis, less what says the same.
void merge_into(Diagnosis& whole, Diagnosis part);

// Once all are merged: follows what came through a collective to the rank where it was born, and puts that first.
// The crash becomes a finding unless another explains it.
void conclude(Diagnosis& whole, std::optional<Finding> missed_collective);

}  // namespace opscope
