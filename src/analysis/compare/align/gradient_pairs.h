#pragma once

#include "analysis/compare/align/step_pair.h"

namespace opscope {

// What both runs have of one parameter, with its shards or its fused parts taken together.
struct ParameterPair {
  std::string_view name;
  OpId first_use = 0;  // in the candidate's forward pass
  Digest reference;
  std::vector<Digest> candidates;  // one for each replica that differs
  bool has_order = true;

  double error(double scale = 1) const;
};

// Within one process, as backward leaves them, and without the candidate's loss scale.
std::vector<ParameterPair> pair_gradients(const StepPair& step, double loss_scale);

// Nothing unless both runs have a gradient for each tensor of the pair.
std::optional<ParameterPair> pair_gradient(const StepPair& step, const NamedPair& pair, double loss_scale);

}  // namespace opscope
