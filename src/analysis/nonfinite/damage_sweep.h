// Searches a large recording for damage, one window after another, wherever its survey has seen a sign of it.
#pragma once

#include "analysis/nonfinite/damage_tally.h"
#include "trace/origins.h"
#include "trace/survey.h"

namespace opscope {

// Begins with the stretch `first`, and ends where parameters or optimizer state are lost.
DamageTally sweep_for_damage(const Survey& survey, const DiagnosisScope& scope, std::size_t first = 0,
                             Origins::Depth depth = Origins::Depth::kBirths);

}  // namespace opscope
