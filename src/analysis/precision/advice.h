// What float16 would do to a run that was recorded in a type with more range.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "analysis/warning.h"

namespace opscope {

// A line whose results would leave float16's range though its inputs are within it.
struct RangeHazard {
  OpPlace op;       // its worst call
  double size = 0;  // the largest magnitude if it overflows, else the RMS of the non-zero elements
  std::uint64_t calls = 0;
};

struct ScaleBound {
  double scale = 1;  // a power of two
  double size = 0;   // of the gradient that sets it, as in RangeHazard
  OpPlace op;
};

struct Float16Outlook {
  std::vector<RangeHazard> overflows;  // in the order of their first calls, without a loss scale
  std::vector<RangeHazard> underflows;
  std::optional<ScaleBound> lowest_scale;  // both absent if no gradient would be in float16
  std::optional<ScaleBound> highest_scale;
};

struct PrecisionAdvice {
  Float16Outlook autocast;
  Float16Outlook half;  // everything in float16, as after model.half()
  std::uint64_t steps = 0;
  std::uint64_t tensors = 0;  // floating ones with statistics
  Warnings warnings;
  bool is_partial = false;  // the warnings say what could not be checked
  bool is_blind = false;    // to so much that there is no advice
};

PrecisionAdvice advise_on_precision(const Trace& trace);

// Adds another process's.
void merge_into(PrecisionAdvice& whole, PrecisionAdvice part);

}  // namespace opscope
