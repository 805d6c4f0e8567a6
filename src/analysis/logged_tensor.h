#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.h"

namespace opscope {

// An op's output with the statistics that every kind of dump has. Those that are unknown are NaN.
struct LoggedTensor {
  const Op* op = nullptr;
  const Value* value = nullptr;
  DType dtype = DType::kOther;
  bool has_nan = false;
  bool has_pos_inf = false;
  bool has_neg_inf = false;
  std::uint64_t count = 0;
  std::uint64_t zeros = 0;
  double min = 0;
  double max = 0;
  double mean = 0;
  double rms = 0;

  bool has_nonfinite() const { return has_nan || has_pos_inf || has_neg_inf; }

  // The largest absolute value that is known and finite.
  double magnitude() const;
};

// The outputs that hold computed values and have statistics, in order of step and then of op.
std::vector<LoggedTensor> list_logged_tensors(const Trace& trace);

}  // namespace opscope
