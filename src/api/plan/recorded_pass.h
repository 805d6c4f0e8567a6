// The description that one recorded forward pass gives.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "api/plan/recorded_shapes.h"

namespace opscope::plan {

// For each layer that a dry run has skipped, the one like it that ran.
using Twins = std::map<std::string, std::string>;

struct PassDescription {
  ModelDescription model;  // with a kind for each layer, and only the parameters that the pass used
  TokenCount count;
  double experts_run_whole = 0;  // layers in which every expert computes every token
  bool has_unread_mask = false;
  std::set<std::string> unknown_ops;
};

// Throws Error if the pass has no product with a weight.
PassDescription describe_pass(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes,
                              const Twins& twins);

// Of a pass that ran only a tower. It has no parameters yet.
Tower describe_tower(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes, const Twins& twins);

}  // namespace opscope::plan
