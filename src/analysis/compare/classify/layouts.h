// Comparing runs by what their ranks hold. docs/ranks.md gives the rules.
#pragma once

#include <optional>

#include "analysis/compare/align/gathered_parameters.h"
#include "analysis/compare/comparison.h"

namespace opscope {

// The first step in which copies of a parameter that began with the same bits no longer have them.
std::optional<Finding> find_drift(const GatheredParameters& gathered);

// For runs that divide the work differently, whose ops cannot be paired.
Comparison compare_layouts(const GatheredParameters& reference, const GatheredParameters& candidate);

// A finding about the first of these parameters, with all as its consequences.
struct Culprit {
  const ParameterHistory* parameter;
  double error;
};
Finding blame_parameters(std::vector<Culprit> culprits, std::uint64_t step, Phase phase, Divergence divergence);

}  // namespace opscope
