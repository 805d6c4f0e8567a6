#pragma once

#include "analysis/compare/align/named_pairs.h"

namespace opscope {

// One step of both runs.
struct StepPair {
  const RunIndex& reference;
  const RunIndex& candidate;
  const NamedPairs& named;
  const StepIndex& theirs;
  const StepIndex& ours;
};

}  // namespace opscope
