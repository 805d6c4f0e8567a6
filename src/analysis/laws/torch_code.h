// Which of torch's own helpers an op ran in.
#pragma once

#include <vector>

#include "trace/trace.h"

namespace opscope::laws {

class TorchCode {
 public:
  explicit TorchCode(const Trace& trace);

  bool clips(const Op& op) const { return has(op, kClipping) || (op.phase == Phase::kOptimizer && clamps_by_hand(op)); }
  bool loads_data(const Op& op) const { return has(op, kLoader); }
  bool is_checkpointed(const Op& op) const { return has(op, kCheckpoint); }
  bool makes_parameter(const Op& op) const { return has(op, kParameter); }

  // The stack that called the helper for clipping.
  StackId clipping_call(const Op& op) const;

 private:
  enum Helper : std::uint8_t { kClipping = 1, kLoader = 2, kCheckpoint = 4, kParameter = 8 };

  bool has(const Op& op, Helper helper) const { return (by_stack_[op.stack] & helper) != 0; }

  bool clamps_by_hand(const Op& op) const;

  const Trace& trace_;
  std::vector<std::uint8_t> by_stack_;
};

}  // namespace opscope::laws
