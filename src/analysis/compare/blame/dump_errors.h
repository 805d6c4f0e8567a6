// Without edges, no input's error is known. The running mean of the errors before an output stands in for it.
#pragma once

#include <optional>
#include <vector>

#include "analysis/compare/align/dump_pairs.h"
#include "analysis/compare/comparison.h"

namespace opscope {

struct OutputError {
  double scale = 1;  // that was taken out of the candidate
  double error = 0;  // infinite if only one run has NaN or Inf
  double allowed = 0;
  bool may_be_cancellation = false;

  bool is_excessive() const { return error > allowed; }
};

struct DumpErrors {
  std::vector<OutputError> outputs;  // one for each of the candidate's
  std::optional<std::size_t> drift;  // from this one on, small errors have added up until a fault could hide
  std::vector<double> loss_scales;
};

DumpErrors follow_dump_errors(const DumpPairs& pairs, const CompareOptions& options);

}  // namespace opscope
