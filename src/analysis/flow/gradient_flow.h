// Gradients that never arrived, and backward passes that raised. docs/gradient-flow.md gives the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/summary.h"
#include "base/selection.h"

namespace opscope {

struct Cause {
  std::string id;
  std::string explanation;
  std::string remedy;
};

enum class FlowKind : std::uint8_t { kNoGradient, kBackwardError };

struct FlowFinding {
  FlowKind kind = FlowKind::kNoGradient;
  OpPlace place;  // that cut the gradient off, or where the node that raised was made
  Cause cause;
  std::vector<std::string> parameters;  // that were cut off
  std::string message;                  // of the exception
  NodeId node = 0;                      // that raised it
  std::optional<OpPlace> writer;        // that wrote to a tensor which the node had saved
  std::optional<TensorSummary> tensor;  // that was written to
};

enum class Idleness : std::uint8_t {
  kNotTrained,  // frozen, or in no optimizer that stepped
  kUnused,      // no loss depends on it
  kTarget,      // it only makes targets, or the program updates it in another way
  kNotReached,
};

// Parameters that got no gradient, which is no fault.
struct IdleParameters {
  Idleness reason = Idleness::kNotTrained;
  std::uint32_t rank = 0;
  std::vector<std::string> names;
  std::optional<OpPlace> cut;
};

struct GradientFlow {
  std::vector<FlowFinding> findings;
  std::vector<IdleParameters> idle;
};

GradientFlow check_gradient_flow(const Trace& trace, StepRange steps);

// Adds another process's, less what says the same.
void merge_into(GradientFlow& whole, GradientFlow part);

}  // namespace opscope
