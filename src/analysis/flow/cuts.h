#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/flow/gradient_flow.h"
#include "analysis/links.h"

namespace opscope {

// In the order in which one is blamed before another.
enum class CutKind : std::uint8_t {
  kNone,  // the gradient can get through
  kDetach,
  kItem,
  kHistoryLost,
  kNotDifferentiable,
  kNoGrad,
  kUnused,  // no loss depends on the value
};

// What lies between a value and the loss.
struct Cut {
  CutKind kind = CutKind::kUnused;
  const Op* op = nullptr;
  bool is_target = false;  // beyond the cut it only meets the model's output, in a loss function
  bool is_sure = false;    // what it cut off had a graph
};

// Walks one step's data flow back from its losses, and notes for each value where its gradient is cut off.
class Cuts {
 public:
  Cuts(const Trace& trace, std::uint64_t step);

  Cut of(const Label& parameter) const;
  ModuleMode mode_of(const Label& parameter) const;  // of a module that read it

  // A cut that is a no_grad block stands at the line that opens it.
  OpPlace locate(const Cut& cut) const;
  FlowCause explain(const Cut& cut) const;

 private:
  struct State {
    Cut cut;
    bool feeds_layer = false;  // some op between here and the loss reads a parameter
  };

  void visit(const Op& op);
  State state_after(const Op& op) const;
  State state_before(const Op& op, const Value& input, State after) const;
  bool is_carried_by_number(const Op& op) const;
  void note_carrier(const Op& op);
  void reach(const Value& value, State state);
  bool has_run(const Op& op) const { return op.created_node != 0 && ran_.contains(op.id); }
  bool has_frame_in(const Op& op, std::string_view file) const;

  const Trace& trace_;
  std::span<const Op> ops_;
  std::unordered_set<OpId> ran_;  // the ops whose nodes ran
  std::unordered_map<ValueId, State> states_;
  std::unordered_map<const Label*, State> parameters_;
  std::unordered_map<const Label*, const Op*> readers_;

  // Of the ops that a loss depends on, later than the one being visited.
  std::unordered_set<FrameId> lines_;
  std::unordered_set<FrameId> import_lines_;
  std::unordered_set<double> numbers_;
  std::unordered_set<std::uint64_t> imports_;  // checksums
};

// backward_failure.cpp
Finding explain_failure(const Trace& trace, const BackwardFailure& failure);

}  // namespace opscope
