// Gradients that never arrived, and backward passes that raised. docs/gradient-flow.md gives the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/kind.h"
#include "analysis/summary.h"

namespace opscope {

enum class FlowCause : std::uint8_t {
  kDetach,
  kItem,
  kHistoryLost,
  kNotDifferentiable,
  kReentrantCheckpoint,
  kNoGrad,

  // These are only of exceptions.
  kLossWithoutGraph,
  kModifiedInPlace,
  kModifiedByOptimizer,
  kGraphFreed,
  kUnknownInNode,
  kUnknownBetweenNodes,
};

// The finding's op has cut the gradient off.
struct NoGradient {
  static constexpr auto kKind = FindingKind::kNoGradient;
  FlowCause cause = FlowCause::kDetach;
  std::vector<std::string> parameters;  // the name is empty for a tensor outside any module
};

// The finding's op made the node that raised, or else has cut the gradient off.
struct BackwardError {
  static constexpr auto kKind = FindingKind::kBackwardError;
  FlowCause cause = FlowCause::kUnknownInNode;
  std::string message;
  NodeId node = 0;                      // that raised it
  std::optional<OpPlace> writer;        // that wrote to a tensor which the node had saved
  std::optional<TensorSummary> tensor;  // that was written to
};

}  // namespace opscope
