#include <fmt/format.h>

#include "base/selection.h"
#include "report/findings/kinds.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::words {
namespace {

Wording flow_wording(std::string_view kind, FlowCause cause) {
  const std::string if_meant = " If they are meant to stay fixed, call requires_grad_(False) on them.";
  const std::string modified = "This op saved a tensor for its backward, and that was written to in place afterwards.";
  switch (cause) {
    case FlowCause::kDetach:
      return {kind, "detach",
              "The tensor is detached here, so backward stops at it. torch.tensor(x) and x.numpy() detach too.",
              "Pass the tensor on as it is." + if_meant};
    case FlowCause::kItem:
      return {kind, "item", "The tensor becomes a Python number here, which has no gradient.",
              "Keep it a tensor: drop .item() or float(), and collect tensors with torch.stack."};
    case FlowCause::kHistoryLost:
      return {kind, "history_lost", "This op is given the tensor without its history, as through .data.",
              "Pass the tensor itself." + if_meant};
    case FlowCause::kNotDifferentiable:
      return {kind, "not_differentiable",
              "The loss depends on them only through this op, whose result is whole numbers or truth values.",
              "Use a differentiable form, such as a softmax or a straight-through estimator." + if_meant};
    case FlowCause::kReentrantCheckpoint:
      return {kind, "reentrant_checkpoint",
              "A reentrant checkpoint builds no graph unless one of its inputs requires a gradient.",
              "Pass use_reentrant=False."};
    case FlowCause::kNoGrad:
      return {kind, "no_grad", "They are used only while gradients are turned off.",
              "Move this out of the no_grad block." + if_meant};
    case FlowCause::kLossWithoutGraph:
      return {kind, "loss_without_graph", "The loss does not depend on any tensor that requires a gradient.",
              "Check that the parameters are not all frozen, and that gradients are on during the forward pass."};
    case FlowCause::kModifiedInPlace:
      return {kind, "modified_in_place", modified,
              "Write that line without changing the tensor (x = x + y for x += y, inplace=False), or let it change a "
              "clone()."};
    case FlowCause::kModifiedByOptimizer:
      return {kind, "modified_in_place", modified,
              "Run every backward pass that needs these weights before their optimizer steps, or run the forward pass "
              "again after it."};
    case FlowCause::kGraphFreed:
      return {kind, "graph_freed", "An earlier backward pass has run this op's node and freed what it had saved.",
              "Detach what is carried from one step into the next, such as a hidden state or a running loss, or "
              "compute it anew in each step."};
    case FlowCause::kUnknownBetweenNodes:
      return {kind, "unknown", "It was raised before any autograd node ran, or between two."};
    case FlowCause::kUnknownInNode: break;
  }
  return {kind, "unknown", "The backward of this op raised the exception."};
}

std::string cut_text(const OpPlace& place) {
  return place.stack.empty() ? "" : "\nThe gradient is cut off at:\n\n" + source_text(place, "  ");
}

std::string node_text(const OpPlace& place) {
  return place.stack.empty() ? "\nThe node has no stack, because its forward pass was not recorded.\n"
                             : "\nThe node was made at:\n\n" + source_text(place, "  ");
}

std::string write_text(const OpPlace& place, const BackwardError& error) {
  if (!error.writer || !error.tensor) return "";
  const OpPlace& write = *error.writer;
  const std::string tensor = error.tensor->name.empty() ? "The " + type_text(*error.tensor) + " that it saved"
                                                        : "Its " + printable(error.tensor->name);
  return fmt::format("{} was modified by {}{}:\n\n{}\n", tensor, printable(short_op_name(write.name)),
                     write.step == place.step ? "" : fmt::format(" in step {}", write.step), source_text(write, "  "));
}

}  // namespace

Wording wording(const OpSummary& /*op*/, const NoGradient& starved) {
  return flow_wording("no_gradient", starved.cause);
}

std::string headline(const OpSummary& op, const NoGradient& starved, bool with_rank) {
  return fmt::format("{} never got a gradient{}", counted(starved.parameters.size(), "parameter"),
                     on_rank(op, with_rank));
}

std::string story(const OpSummary& op, const NoGradient& starved, StoryStyle style) {
  return fmt::format("{}\n\n{}{}\n{}", headline(op, starved, style.with_rank),
                     paragraph("  ", parameter_list(starved.parameters)), cut_text(op),
                     cause_and_remedy(wording(op, starved)));
}

Wording wording(const OpSummary& /*op*/, const BackwardError& error) {
  return flow_wording("backward_error", error.cause);
}

std::string headline(const OpSummary& op, const BackwardError& /*error*/, bool with_rank) {
  return fmt::format("Backward raised an exception in step {}{}{}{}", op.step, on_rank(op, with_rank),
                     op.node.empty() ? "" : ", in autograd node " + printable(op.node),
                     op.module.empty() ? "" : ", in " + module_text(op));
}

std::string story(const OpSummary& op, const BackwardError& error, StoryStyle style) {
  constexpr std::size_t kLongestMessage = 300;
  const std::string message = shortened(error.message.substr(0, error.message.find(" Hint:")), kLongestMessage);
  return fmt::format("{}\n\n{}{}\n{}{}", headline(op, error, style.with_rank), paragraph("  ", message),
                     error.node != 0 ? node_text(op) : cut_text(op), write_text(op, error),
                     cause_and_remedy(wording(op, error)));
}

}  // namespace opscope::words
