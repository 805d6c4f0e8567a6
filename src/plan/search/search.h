// The fastest layouts that fit. Every layout gets a lower bound of its time in closed form; they are then simulated in
// the order of those bounds until no bound is left that could win, and the best get their stages balanced.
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
  Layout common;                // the devices, the sequence and the batch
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
