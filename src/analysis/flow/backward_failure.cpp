#include <fmt/format.h>

#include <algorithm>

#include "analysis/flow/cuts.h"

namespace opscope {
namespace {

bool mentions(std::string_view message, std::string_view words) {
  return message.find(words) != std::string_view::npos;
}

// The tensors that the node may have saved. Torch's message gives the shape: "[torch.FloatTensor [4, 8]], which is".
std::vector<const Value*> find_saved(const Trace& trace, const std::vector<const Op*>& ops, std::string_view message) {
  std::vector<const Value*> all;
  for (const Op* op : ops) {
    for (const auto ports : {op->outputs, op->inputs}) {
      for (const Port& port : ports) {
        if (const Value* value = trace.find_value(port.value)) all.push_back(value);
      }
    }
  }
  std::vector<const Value*> matching = all;
  std::erase_if(matching, [&](const Value* value) {
    return !mentions(message, fmt::format(" [{}]]", fmt::join(trace.layout(*value).shape, ", ")));
  });
  return matching.empty() ? all : matching;
}

// Autograd counts the writes to a tensor and to all its views together, so any write to the storage will do.
void find_write(const Trace& trace, const Node& node, const BackwardFailure& failure, FlowFinding& finding) {
  const auto forward_ops = forward_ops_of(trace, node);
  if (forward_ops.empty()) return;
  const auto saved = find_saved(trace, forward_ops, failure.message);
  for (const Op* op = forward_ops.back() + 1; op != trace.ops.data() + trace.ops.size(); ++op) {
    if (op->id > failure.after_op) return;
    // Batch norm updates its statistics, and collectives their tensors, without autograd counting it.
    if (trace.meaning(*op).role == OpRole::kBatchNorm || trace.kind(*op) == OpKind::kCollective) continue;
    for (const Port& port : op->inputs) {
      const Value* const written = writes(port.access) ? trace.find_value(port.value) : nullptr;
      if (written == nullptr || written->storage == 0) continue;
      const auto victim = std::ranges::find(saved, written->storage, &Value::storage);
      if (victim == saved.end()) continue;
      finding.writer = locate(trace, *op);
      finding.tensor = summarize(trace, **victim);
      return;
    }
  }
}

Cause explain_write(const FlowFinding& finding) {
  const bool is_update = finding.writer && finding.writer->phase == Phase::kOptimizer;
  return {"modified_in_place", "This op saved a tensor for its backward, and that was written to in place afterwards.",
          is_update ? "Run every backward pass that needs these weights before their optimizer steps, or run the "
                      "forward pass again after it."
                    : "Write that line without changing the tensor (x = x + y for x += y, inplace=False), or let it "
                      "change a clone()."};
}

// The loss has no graph at all, so some line has cut off every parameter.
void find_last_cut(const Trace& trace, std::uint64_t step, FlowFinding& finding) {
  finding.cause = {"loss_without_graph", "The loss does not depend on any tensor that requires a gradient.",
                   "Check that the parameters are not all frozen, and that gradients are on during the forward pass."};
  const Cuts cuts(trace, step);
  Cut best;
  for (const auto& [storage, labels] : trace.labels) {
    for (const Label& label : labels) {
      const Cut cut = cuts.of(label);
      if (cut.op != nullptr && (best.op == nullptr || std::pair(cut.kind, best.op) < std::pair(best.kind, cut.op)))
        best = cut;
    }
  }
  if (best.op == nullptr) return;
  finding.place = cuts.locate(best);
  // Frozen parameters look the same as gradients that are turned off.
  if (best.kind != CutKind::kNoGrad) finding.cause = cuts.explain(best);
}

}  // namespace

FlowFinding explain_failure(const Trace& trace, const BackwardFailure& failure) {
  FlowFinding finding{.kind = FlowKind::kBackwardError,
                      .place = {.rank = trace.rank, .step = failure.step, .phase = Phase::kBackward},
                      .cause = {"unknown", "The backward of this op raised the exception.", ""},
                      .message = std::string(failure.message),
                      .node = failure.node};
  const Node* const node = trace.find_node(failure.node);
  if (node == nullptr) {
    finding.cause.explanation = "It was raised before any autograd node ran, or between two.";
    if (mentions(failure.message, "does not require grad")) find_last_cut(trace, failure.step, finding);
    return finding;
  }
  finding.place = locate(trace, *node);
  if (mentions(failure.message, "modified by an inplace operation")) {
    find_write(trace, *node, failure, finding);
    finding.cause = explain_write(finding);
  } else if (mentions(failure.message, "backward through the graph a second time")) {
    finding.cause = {"graph_freed", "An earlier backward pass has run this op's node and freed what it had saved.",
                     "Detach what is carried from one step into the next, such as a hidden state or a running loss, or "
                     "compute it anew in each step."};
  }
  return finding;
}

}  // namespace opscope
