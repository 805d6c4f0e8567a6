#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "analysis/logged_tensor.h"

namespace opscope {

// What became of one of the candidate's tensors.
struct Partner {
  static constexpr std::size_t kNone = std::numeric_limits<std::size_t>::max();

  std::size_t index = kNone;  // among the reference's tensors
  bool is_certain = false;    // its place or name pairs it, so that a difference is evidence
};

struct LoggedRun {
  const Trace& trace;
  std::vector<LoggedTensor> tensors;
  std::vector<bool> is_glue;  // by op type: casts and scales, which mixed precision adds to a run

  explicit LoggedRun(const Trace& source);
};

// A partner for each of the candidate's tensors, from the same step. Takes time linear in their number.
std::vector<Partner> pair_tensors(const LoggedRun& reference, const LoggedRun& candidate);

}  // namespace opscope
