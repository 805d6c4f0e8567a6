#pragma once

#include <optional>
#include <vector>

#include "base/selection.h"
#include "trace/records.h"

namespace opscope {

struct Trace;

struct OpQuery {
  Selection selection;
  std::optional<Phase> phase;
  bool only_nonfinite = false;  // ops that computed a NaN or Inf
  bool with_views = true;
};

std::vector<const Op*> find_ops(const Trace& trace, const OpQuery& query);

}  // namespace opscope
