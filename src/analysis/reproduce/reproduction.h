// The blamed op with its arguments, so that it can be run alone.
#pragma once

#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "trace/saved_tensors.h"

namespace opscope {

struct Trace;

struct TensorArgument {
  std::string slot;
  std::uint32_t item = 0;  // its position in a list, counted from 1; 0 outside lists
  std::string key;         // among the tensors; empty if the op does not read it
  DType dtype = DType::kOther;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  // empty unless it is dense in another order than row-major
  std::string device;
};

struct Reproduction {
  OpSummary op;
  std::vector<TensorArgument> arguments;
  std::vector<WholeTensor> tensors;
  std::string torch_version;
};

enum class Obstacle : std::uint8_t { kNone, kNoOp, kNotOfTorch, kNotSaved };

// Fills in `reproduction`, if there is no obstacle. The trace must hold the finding's op.
Obstacle isolate(const Trace& trace, const Finding& finding, Reproduction& reproduction);

}  // namespace opscope
