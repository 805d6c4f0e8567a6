// A dump has no data flow, so each of its outputs is an anchor, and nothing lies between them.
#pragma once

#include <vector>

#include "analysis/logged_tensor.h"

namespace opscope {

// A dump, or a recording that is held against one.
struct LoggedRun {
  const Trace& trace;
  std::vector<LoggedTensor> outputs;
  std::vector<bool> is_glue;  // by op type: casts and scales, which mixed precision adds to a run

  explicit LoggedRun(const Trace& source);
};

struct DumpPairs {
  struct Partner {
    const LoggedTensor* output = nullptr;
    bool is_certain = false;  // its place or name pairs it, so that a difference is evidence
  };

  const LoggedRun& reference;
  const LoggedRun& candidate;
  std::vector<Partner> partners;  // of each of the candidate's outputs, from the same step
};

DumpPairs pair_dumps(const LoggedRun& reference, const LoggedRun& candidate);

}  // namespace opscope
