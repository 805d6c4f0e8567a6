#pragma once

#include "analysis/nonfinite/diagnosis.h"

namespace opscope {

// Adds another process's diagnosis, less what says the same.
void merge_into(Diagnosis& whole, Diagnosis part);

// Once all are merged: follows what came through a collective to the rank where it was born, and puts that first.
void conclude(Diagnosis& whole);

}  // namespace opscope
