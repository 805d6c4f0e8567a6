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
std::vector<ArgumentDifference> differing_arguments(const RunIndex& reference, const Work& reference_work,
                                                    const RunIndex& candidate, const Work& candidate_work,
                                                    double loss_scale, double tolerance);

// The number by which the work multiplies its first input, or 0. Leaves the work's inputs in `inputs`.
double factor_of(const RunIndex& run, const Work& work, std::vector<const Value*>& inputs);

}  // namespace opscope
