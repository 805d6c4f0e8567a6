// The steps of balance(). Each is deterministic: its effort is counted in work, not in time.
#pragma once

#include <optional>

#include "plan/balance/arrangement.h"

namespace opscope::plan {

struct Fitting {
  std::vector<int> layers;  // by cell; empty if none was found
  bool is_decided = true;   // if so, and none was found, none exists
};

// A split of the layers that fits with the leanest recomputation.
Fitting find_fitting(Catalog& catalog);

// Simulated annealing on the simulated end time. `effort` 1 takes a few tenths of a second on 16 stages. `heat` is the
// share of one layer's time in a step by which a move may at first make things worse.
Arrangement anneal(Catalog& catalog, Arrangement start, double effort, double heat);

// Branch and bound over every plan, where there are few. True if it finished, so that `best` is the best there is.
bool prove(Catalog& catalog, Arrangement& best);

// No plan ends sooner. `known` is the time of one that fits.
double time_bound(Catalog& catalog, double known);

}  // namespace opscope::plan
