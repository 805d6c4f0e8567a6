#pragma once

#include <string>
#include <vector>

#include "analysis/compare/run_index.h"

namespace opscope {

struct ArgumentDifference {
  std::string_view slot;
  bool is_setting = false;  // both give a real number or a word, which no precision or loss scale would change
};

// The scalar arguments that differ and could change the values. `tolerance` is the relative error that a number may
// have if it has come out of a tensor.
std::vector<ArgumentDifference> differing_arguments(const RunIndex& reference, const OpInstance& reference_instance,
                                                    const RunIndex& candidate, const OpInstance& candidate_instance,
                                                    double loss_scale, double tolerance);

// The number by which the instance multiplies its first input, or 0. Leaves its inputs in `inputs`.
double factor_of(const RunIndex& run, const OpInstance& instance, std::vector<const Value*>& inputs);

}  // namespace opscope
