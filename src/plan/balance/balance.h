#pragma once

#include <optional>

#include "plan/balance/problem.h"

namespace opscope::plan {

struct Balance {
  Problem problem;
  std::optional<Replay> plan;  // none if nothing fits; a plan that the user gave may not fit
  std::optional<Replay> even;  // the fastest even split with one recompute type that fits
  double lower_bound = 0;      // the plan's own time if it is proved the best; 0 for a plan that the user gave
  bool is_decided = true;      // if so, and there is no plan, none exists
  double enough_memory = 0;    // if there is no plan, a budget with which there is one
};

// The fastest plan that it can find, and the figures to judge it by. The same problem always gives the same plan.
Balance balance(const Problem& problem);

// The same figures for a given plan.
Balance score(const Problem& problem, const Placement& placement);

// Only the plan, with less effort, for a search that balances many layouts.
std::optional<Placement> balance_quickly(const Problem& problem);

}  // namespace opscope::plan
