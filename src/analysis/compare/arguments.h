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

}  // namespace opscope
