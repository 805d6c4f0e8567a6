#pragma once

#include <vector>

#include "analysis/compare/run_index.h"

namespace opscope {

// The ops that have no counterpart in the other run, on the way to one value from the last that has one.
struct UnpairedPath {
  std::vector<const OpInstance*> instances;  // nearest first, without casts
  std::vector<const Value*> starts;          // where it sets out from
  std::vector<const Op*> views;              // between the value and what computed it, nearest first
  double rounding = 0;                       // of the coarsest type on the way
  bool amplifies = false;
  bool has_attention = false;
};

UnpairedPath unpaired_path_to(const RunIndex& run, const Value& value);

// The candidate's first view op that the reference's chain lacks or gives other arguments. Null if there is none.
const Op* first_other_view(const Trace& reference_trace, const UnpairedPath& reference, const Trace& candidate_trace,
                           const UnpairedPath& candidate);

}  // namespace opscope
