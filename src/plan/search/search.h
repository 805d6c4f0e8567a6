// The fastest layouts that fit, by branch and bound. Families of layouts, and then their members, get lower bounds of
// time and memory in closed form. Only a layout whose bounds could still place is simulated, and the best of those get
// their stages balanced.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/cost/cost_model.h"

namespace opscope::plan {

struct SearchOptions {
  int top = 5;
  int threads = 0;  // 0 for all cores
  bool balances = true;
};

struct Ranking {
  ParallelLayout common;        // the devices, the sequence and the batch
  std::vector<Estimate> plans;  // fastest first, the best for each division of the devices
  long screened = 0;
  long simulated = 0;
  long balanced = 0;
  std::vector<std::pair<std::string, long>> refused;  // by reason, the commonest first

  // If nothing fits.
  std::optional<Estimate> nearest;
  int enough_gpus = 0;  // 0 if more would not help
};

// Notes in the setup what it assumes.
Ranking search(Setup& setup, const SearchOptions& options);

}  // namespace opscope::plan
